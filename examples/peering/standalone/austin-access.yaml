# In austin, the consumer: an account that can write the Advertisement of paris, but cannot accept it.
apiVersion: v1
kind: ServiceAccount
metadata: {name: paris, namespace: clustercontroller-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: offers-of-paris}
rules:
  - apiGroups: [rear.fluidos.eu]
    resources: [advertisements]
    resourceNames: [paris]
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: offers-of-paris}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: offers-of-paris}
subjects:
  - {kind: ServiceAccount, name: paris, namespace: clustercontroller-system}
