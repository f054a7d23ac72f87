# Checks the health of the clusters that have a label. Labels are on the Cluster objects in the root:
#
#   kubectl label --overwrite ccl paris austin tier=edge
#   clustercontroller tree -l tier=edge
#   kubectl apply -f examples/by-label.yaml
#   clustercontroller results by-label
apiVersion: clustercontroller.io/v1alpha1
kind: ClusterController
metadata:
  name: by-label
spec:
  # Add a clusterSelector, and a cluster must match both.
  clusterLabelSelector:
    matchLabels:
      tier: edge
  url: /readyz
  timeoutSeconds: 5
