# Start `clustercontroller playground --dir fleet`, and in another terminal:
#
#   export KUBECONFIG=fleet/root.kubeconfig
#   clustercontroller deliver till '*, !root' -n till -f examples/delivery/till --cluster-values examples/delivery/till-values --yes
apiVersion: apps/v1
kind: Deployment
metadata: {name: till}
spec:
  replicas: ${cluster.values.lanes:-1}
  selector:
    matchLabels: {app: till}
  template:
    metadata:
      labels: {app: till}
    spec:
      containers:
        - name: till
          image: nginx:1.27
          envFrom:
            - configMapRef: {name: till}
