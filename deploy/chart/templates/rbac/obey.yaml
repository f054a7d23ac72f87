{{- /* What commands and deliveries may do here. Every daemon takes both, whatever its modules. */}}
{{- $user := include "clustercontroller.commandUser" . }}
{{- if .Values.commands.rules }}
{{- include "clustercontroller.grant" (dict "top" . "name" "obey" "user" $user) }}
rules:
  {{- toYaml .Values.commands.rules | nindent 2 }}
{{- else if .Values.commands.clusterRole }}
{{- /* A binding's role cannot be edited, so another role must give the binding another name. */}}
{{- $role := .Values.commands.clusterRole }}
{{- include "clustercontroller.bind" (dict "top" . "name" (print "obey:" $role) "role" $role "user" $user) }}
{{- end }}
