{{- with .Values.joinToken }}
---
apiVersion: v1
kind: Secret
{{ include "clustercontroller.metadata" (list $ "clustercontroller-join") }}
data:
  token: {{ b64enc . | quote }}
{{- end }}
{{- with .Values.parentCA }}
---
apiVersion: v1
kind: ConfigMap
{{ include "clustercontroller.metadata" (list $ "clustercontroller-parent-ca") }}
data:
  ca.crt: {{ quote . }}
{{- end }}
