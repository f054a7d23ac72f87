{{- $s := include "clustercontroller.settings" . | fromYaml }}
{{- if has "offload" .Values.modules }}
{{- include "clustercontroller.grant" (dict "top" . "name" "offload") }}
rules:
  # It creates these only to put them back, when their CRD has been deleted.
  - apiGroups: [multicluster.admiralty.io]
    resources: [targets, clustertargets]
    verbs: [get, list, watch, create, update]
  - apiGroups: [multicluster.admiralty.io]
    resources: [sources, clustersources]
    verbs: [get, list, watch, create]
  - apiGroups: [multicluster.admiralty.io]
    resources: [targets/status, clustertargets/status, sources/status, clustersources/status]
    verbs: [update]
  - apiGroups: [multicluster.admiralty.io]
    resources: [clustersummaries]
    verbs: [get, list, watch, create, update]
  - apiGroups: [clustercontroller.io]
    resources: [delegatepods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [clustercontroller.io]
    resources: [delegatepods/status]
    verbs: [update]
  # Virtual nodes, and the pods that leave and arrive.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [nodes/status, pods/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  # The Events of delegates, which go back to their sources, and the namespaces that are being deleted.
  - apiGroups: [""]
    resources: [events, namespaces]
    verbs: [list, watch]
  # What those pods mount, and the kubeconfigs of Targets.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch, create, update, delete]
  # A Source's account and bindings. The daemon holds every right that it hands out, so it needs no bind or escalate.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/log, pods/exec, pods/attach, pods/portforward]
    verbs: [get, create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings, clusterrolebindings]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: ["clustercontroller:source", "clustercontroller:summary-viewer"]
    verbs: [create, patch]
  # A source that comes through the tree is the user spiffe://…, and RBAC cannot match a prefix.
  - apiGroups: [""]
    resources: [users]
    verbs: [impersonate]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [clustercontroller-delegates, clustercontroller-sources]
    verbs: [create, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [clustercontroller-elect]
    verbs: {{ $s.servesOffload | ternary "[get, create, patch]" "[get, delete]" }}
  {{- if $s.servesOffload }}
  {{- include "clustercontroller.reviewRules" . | nindent 2 }}
  {{- end }}

{{- include "clustercontroller.grant" (dict "top" . "name" "offload" "namespace" "kube-node-lease") }}
rules:
  # The heartbeats of virtual nodes.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, patch, delete]
{{- end }}
