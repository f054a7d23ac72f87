{{/*
Names do not hold the release's. A namespace has one Lease and one identity, so Helm should refuse a second release there.
*/}}

{{- define "clustercontroller.selector" -}}
app.kubernetes.io/name: clustercontroller
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "clustercontroller.labels" -}}
{{ include "clustercontroller.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes a list of the top context and the object's name. */}}
{{- define "clustercontroller.metadata" -}}
{{- $top := index . 0 -}}
metadata:
  name: {{ index . 1 }}
  namespace: {{ $top.Release.Namespace | quote }}
  labels:
    {{- include "clustercontroller.labels" $top | nindent 4 }}
{{- end }}

{{/* Commands and deliveries run as this user, so that they have none of the modules' rights. */}}
{{- define "clustercontroller.commandUser" -}}
clustercontroller:{{ .Release.Namespace }}:commands
{{- end }}

{{- define "clustercontroller.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ kindIs "float64" .tag | ternary (int64 .tag) .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}
