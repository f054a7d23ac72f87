# In the source. Both read a kubeconfig from the key `config` of the Secret namespace-a/target-cluster.
# This one takes the pods of every namespace, so its user needs a ClusterSource in the target.
apiVersion: multicluster.admiralty.io/v1alpha1
kind: ClusterTarget
metadata: {name: target-cluster}
spec:
  kubeconfigSecret: {namespace: namespace-a, name: target-cluster}
---
# This one takes only the pods of namespace-a, so a Source there is enough.
apiVersion: multicluster.admiralty.io/v1alpha1
kind: Target
metadata: {name: target-cluster, namespace: namespace-a}
spec:
  kubeconfigSecret: {name: target-cluster}
