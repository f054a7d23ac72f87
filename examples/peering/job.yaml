# In austin. The label and the annotation send the Job's pod to a virtual node, and so to paris.
apiVersion: v1
kind: Namespace
metadata:
  name: batch
  labels: {multicluster-scheduler: enabled}
---
apiVersion: batch/v1
kind: Job
metadata: {name: greet, namespace: batch}
spec:
  template:
    metadata:
      annotations: {multicluster.admiralty.io/elect: ""}
    spec:
      restartPolicy: Never
      containers:
        - name: greet
          image: busybox
          command: [echo, bonjour]
          resources:
            requests: {cpu: 100m, memory: 16Mi}
