# Sets this cluster's prices. The daemon fills in the resources, and sends both to the root.
#
#   kubectl apply --server-side -f examples/advertisement-with-cost.yaml
#   kubectl get advertisement cluster-advertisement -o yaml
apiVersion: rear.fluidos.eu/v1alpha1
kind: Advertisement
metadata:
  name: cluster-advertisement # One with another name is filled in too, but its cost stays in this cluster.
spec:
  cost:
    cpuCost: "0.03" # For one core for an hour. Prices are quoted.
    memoryCost: "0.004" # For one GiB for an hour.
    currency: EUR
