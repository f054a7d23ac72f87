# The fields of a Delivery's spec.rollout, for `clustercontroller deliver --rollout`.
stages:
  - name: canary
    clusterLabelSelector: {matchLabels: {ring: canary}}
    soakSeconds: 5
  - name: stores
    batchSize: 50%
    approval: Manual
onFailure: Rollback
