# In the source. It needs no credentials: paris knows it as spiffe://<this cluster>/ns/namespace-a/id/default.
apiVersion: multicluster.admiralty.io/v1alpha1
kind: Target
metadata: {name: paris, namespace: namespace-a}
spec: {cluster: paris}
