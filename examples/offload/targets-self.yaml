# In the source. Elected pods stay in this cluster while it has room, and then burst to the other targets.
apiVersion: multicluster.admiralty.io/v1alpha1
kind: ClusterTarget
metadata: {name: this-cluster}
spec: {self: true}
---
# The same, for one namespace.
apiVersion: multicluster.admiralty.io/v1alpha1
kind: Target
metadata: {name: this-cluster, namespace: namespace-a}
spec: {self: true}
