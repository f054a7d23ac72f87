# In paris, the provider: offer austin half of what is free, for pods in the namespace batch.
apiVersion: v1
kind: Namespace
metadata: {name: batch}
---
apiVersion: clustercontroller.io/v1alpha1
kind: Peering
metadata: {name: austin}
spec:
  cluster: austin
  sharePercent: 50
  namespaces: [batch]
