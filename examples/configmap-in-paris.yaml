# Creates a ConfigMap in paris, two hops below the root. No other cluster runs it, and us never sees it.
# Start `clustercontroller playground --dir fleet`, and in another terminal:
#
#   export KUBECONFIG=fleet/root.kubeconfig
#   kubectl apply -f examples/configmap-in-paris.yaml
#   kubectl wait --for=condition=Complete ccs/configmap-in-paris
#   kubectl --kubeconfig fleet/paris.kubeconfig get configmap hello -o yaml
apiVersion: clustercontroller.io/v1alpha1
kind: ClusterController
metadata:
  name: configmap-in-paris
spec:
  clusterSelector: paris
  method: POST
  url: /api/v1/namespaces/default/configmaps
  body: |
    {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "hello"}, "data": {"text": "bonjour"}}
