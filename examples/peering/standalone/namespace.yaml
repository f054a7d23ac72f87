# In both clusters.
apiVersion: v1
kind: Namespace
metadata:
  name: batch
  labels: {multicluster-scheduler: enabled}
