apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  dish: {{ .Values.dish | quote }}
  store: {{ .Values.store | quote }}
