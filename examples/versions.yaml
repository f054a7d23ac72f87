# Asks every cluster, the root too, for its Kubernetes version.
#
#   kubectl apply -f examples/versions.yaml
#   kubectl wait --for=condition=Complete ccs/versions
#   clustercontroller results versions
apiVersion: clustercontroller.io/v1alpha1
kind: ClusterController
metadata:
  name: versions
spec:
  clusterSelector: "*"
  url: /version # The method is GET by default.
  whenOffline: Skip # The default, Wait, delivers to an offline cluster when it returns.
