# In the target. The daemon creates each service account. Put a token of it in the source's kubeconfig.
apiVersion: multicluster.admiralty.io/v1alpha1
kind: ClusterSource
metadata: {name: everywhere}
spec:
  serviceAccount: {namespace: namespace-a, name: everywhere}
---
apiVersion: multicluster.admiralty.io/v1alpha1
kind: Source
metadata: {name: only-here, namespace: namespace-a}
spec: {serviceAccountName: only-here}
