# In austin, the consumer. `clustercontroller peer accept paris` does the same.
apiVersion: clustercontroller.io/v1alpha1
kind: AdvertisementPolicy
metadata: {name: default}
spec: {accept: paris}
