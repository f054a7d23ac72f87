# In the root: find austin two cores for two hours, in a Cluster labelled clustercontroller.io/provider=true.
# The namespace must exist in both clusters, and austin's AdvertisementPolicy must accept the provider.
apiVersion: clustercontroller.io/v1alpha1
kind: Reservation
metadata: {name: nightly}
spec:
  requester: austin
  requestedResources: {cpu: "2", memory: 2Gi}
  namespaces: [batch]
  duration: 2h
