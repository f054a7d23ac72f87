{{- $s := include "clustercontroller.settings" . | fromYaml }}
{{- if has "peering" .Values.modules }}
{{- include "clustercontroller.grant" (dict "top" . "name" "peering") }}
rules:
  - apiGroups: [clustercontroller.io]
    resources: [peerings]
    verbs: [get, list, watch, create, update]
  {{- if $s.isRoot }}
  # The broker. The root may be a provider itself.
  - apiGroups: [clustercontroller.io]
    resources: [reservations]
    verbs: [get, list, watch, create, update]
  - apiGroups: [clustercontroller.io]
    resources: [reservations/status]
    verbs: [update]
  - apiGroups: [clustercontroller.io]
    resources: [peerings]
    verbs: [delete]
  {{- end }}
  {{- if $s.peers }}
  {{- /* It builds on the rights of advertise and offload, which run too. */}}
  - apiGroups: [clustercontroller.io]
    resources: [advertisementpolicies]
    verbs: [get, list, watch, create]
  - apiGroups: [clustercontroller.io]
    resources: [peerings/status, advertisementpolicies/status]
    verbs: [update]
  - apiGroups: [rear.fluidos.eu]
    resources: [advertisements]
    verbs: [patch, delete]
  - apiGroups: [multicluster.admiralty.io]
    resources: [sources, clustertargets]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [list, watch]

{{- include "clustercontroller.grant" (dict "top" . "name" "peering" "namespace" .Release.Namespace) }}
rules:
  # A peer outside the tree gets an account here, and sends its own credentials, which are kept in a Secret.
  - apiGroups: [""]
    resources: [serviceaccounts, secrets]
    verbs: [patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
  {{- end }}
{{- end }}
