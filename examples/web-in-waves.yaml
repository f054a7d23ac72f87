# Applies a namespace and a Deployment to the clusters below eu, one at a time, and halts at the first failure.
# Start `clustercontroller playground --dir fleet`, and in another terminal:
#
#   export KUBECONFIG=fleet/root.kubeconfig
#   kubectl apply -f examples/web-in-waves.yaml
#   kubectl wait --for=condition=Complete ccs/web-in-waves
#   clustercontroller results web-in-waves
apiVersion: clustercontroller.io/v1alpha1
kind: ClusterController
metadata:
  name: web-in-waves
spec:
  clusterSelector: eu/**
  rollout:
    batchSize: 1
    maxFailures: 0
    pauseSeconds: 5
    # Set this, and each wave waits for the Deployment to roll out.
    waitForReady: false
  namespace: web
  manifests:
    - apiVersion: v1
      kind: Namespace
      metadata: {name: web}
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: 2
        selector:
          matchLabels: {app: web}
        template:
          metadata:
            labels: {app: web}
          spec:
            containers:
              - {name: web, image: "nginx:1.27"}
