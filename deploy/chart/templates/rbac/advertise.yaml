{{- if has "advertise" .Values.modules }}
{{- include "clustercontroller.grant" (dict "top" . "name" "advertise") }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  - apiGroups: [metrics.k8s.io]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [rear.fluidos.eu]
    resources: [advertisements]
    verbs: [get, list, watch, create, update]
  - apiGroups: [rear.fluidos.eu]
    resources: [advertisements/status]
    verbs: [update]
  - apiGroups: [multicluster.admiralty.io]
    resources: [clustersummaries]
    verbs: [get, list, watch, create, update]
{{- end }}
