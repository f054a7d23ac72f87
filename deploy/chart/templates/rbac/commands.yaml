{{- if has "commands" .Values.modules }}
{{- include "clustercontroller.grant" (dict "top" . "name" "commands") }}
rules:
  - apiGroups: [clustercontroller.io]
    resources: [clustercontrollers]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [clustercontroller.io]
    resources: [clustercontrollers/status]
    verbs: [patch]
  - apiGroups: [clustercontroller.io]
    resources: [resultslices]
    verbs: [get, list, watch, create, patch, delete, deletecollection]
{{- end }}
