{{/*
Binds a role. Takes a dict: top, name, role and, for a Role, its namespace. The subject is the daemon's service
account, unless the dict has a user.
*/}}
{{- define "clustercontroller.bind" -}}
{{- $kind := .namespace | empty | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "clustercontroller.rbacMetadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote .role }}
subjects:
  {{- if .user }}
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: {{ quote .user }}
  {{- else }}
  - kind: ServiceAccount
    name: clustercontroller
    namespace: {{ quote .top.Release.Namespace }}
  {{- end }}
{{- end }}

{{/*
A binding, and then the head of its role, whose rules follow the call. Takes a dict: top, name and, for a Role, its
namespace.
*/}}
{{- define "clustercontroller.grant" -}}
{{- include "clustercontroller.bind" (merge (dict "role" (include "clustercontroller.rbacName" .)) .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .namespace | empty | ternary "ClusterRole" "Role" }}
{{ include "clustercontroller.rbacMetadata" . }}
{{- end }}

{{/* It holds the namespace, so that daemons in two namespaces of one cluster do not collide. */}}
{{- define "clustercontroller.rbacName" -}}
clustercontroller:daemon:{{ .top.Release.Namespace }}:{{ .name }}
{{- end }}

{{- define "clustercontroller.rbacMetadata" -}}
metadata:
  name: {{ include "clustercontroller.rbacName" . | quote }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "clustercontroller.labels" .top | nindent 4 }}
{{- end }}

{{/* The rules to tell who calls one of the daemon's HTTPS ports, and what they may do. */}}
{{- define "clustercontroller.reviewRules" -}}
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [extension-apiserver-authentication]
  verbs: [get]
{{- end }}
