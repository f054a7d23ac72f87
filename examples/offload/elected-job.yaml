# In the source, in a namespace labelled multicluster-scheduler=enabled. The ConfigMap follows the pod.
apiVersion: v1
kind: ConfigMap
metadata: {name: greeting, namespace: namespace-a}
data: {GREETING: hello from afar}
---
apiVersion: batch/v1
kind: Job
metadata: {name: greet, namespace: namespace-a}
spec:
  template:
    metadata:
      annotations: {multicluster.admiralty.io/elect: ""}
    spec:
      restartPolicy: Never
      containers:
        - name: greet
          image: busybox
          command: [printenv, GREETING]
          envFrom:
            - configMapRef: {name: greeting}
