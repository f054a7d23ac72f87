# In austin, once it has accepted. The pod runs in paris.
apiVersion: v1
kind: Pod
metadata:
  name: work
  namespace: batch
  annotations: {multicluster.admiralty.io/elect: ""}
spec:
  containers:
    - name: main
      image: busybox
      command: [sleep, "3600"]
      resources:
        requests: {cpu: 100m}
