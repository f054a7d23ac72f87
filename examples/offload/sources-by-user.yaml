# In the target. Lets a user run pods in every namespace but the system's.
apiVersion: multicluster.admiralty.io/v1alpha1
kind: ClusterSource
metadata: {name: source-cluster}
spec: {userName: "spiffe://source-cluster/ns/namespace-a/id/default"}
---
# Lets it into namespace-a alone.
apiVersion: multicluster.admiralty.io/v1alpha1
kind: Source
metadata: {name: source-cluster, namespace: namespace-a}
spec: {userName: "spiffe://source-cluster/ns/namespace-a/id/default"}
