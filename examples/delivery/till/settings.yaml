apiVersion: v1
kind: ConfigMap
metadata: {name: till}
data:
  STORE: ${cluster.name}
  RECEIPT: ${cluster.values.receipt:-Thank you}
