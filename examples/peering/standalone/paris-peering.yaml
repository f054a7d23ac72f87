# In paris, the provider. Put in your two URLs, and from austin its CA, in base64, and the output of:
#   kubectl create token paris -n clustercontroller-system --duration=720h
# Then, in austin: clustercontroller peer accept paris
apiVersion: v1
kind: ConfigMap
metadata: {name: austin, namespace: clustercontroller-system}
data:
  config: |
    apiVersion: v1
    kind: Config
    current-context: austin
    contexts:
      - {name: austin, context: {cluster: austin, user: paris}}
    clusters:
      - name: austin
        cluster:
          server: https://austin.example.com:6443
          certificate-authority-data: AUSTIN_CA
    users:
      - {name: paris, user: {token: AUSTIN_TOKEN}}
---
apiVersion: clustercontroller.io/v1alpha1
kind: Peering
metadata: {name: austin}
spec:
  kubeconfigConfigMap: {namespace: clustercontroller-system, name: austin}
  returnServer: https://paris.example.com:6443
  sharePercent: 50
  namespaces: [batch]
  podCIDR: 10.244.0.0/16
