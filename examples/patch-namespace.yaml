# Labels the default namespace in eu and in every cluster below it. "eu/**" alone would leave eu itself out.
# Edit the body and apply the file again, and it runs again.
#
#   kubectl apply -f examples/patch-namespace.yaml
#   kubectl wait --for=condition=Complete ccs/patch-namespace
#   kubectl --kubeconfig fleet/paris.kubeconfig get namespace default --show-labels
apiVersion: clustercontroller.io/v1alpha1
kind: ClusterController
metadata:
  name: patch-namespace
spec:
  clusterSelector: "eu, eu/**"
  method: PATCH
  url: /api/v1/namespaces/default
  contentType: application/merge-patch+json # Left out, it follows from the body's shape.
  body: |
    {"metadata": {"labels": {"region": "europe"}}}
  deadlineSeconds: 600 # A cluster that is offline for longer is Expired, and never runs it.
