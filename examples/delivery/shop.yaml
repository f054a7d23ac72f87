# A shop with a value for each site, a variant, a migration, and a database that it waits for.
# Start `clustercontroller playground --dir fleet`, and in another terminal:
#
#   export KUBECONFIG=fleet/root.kubeconfig
#   kubectl patch ccl paris --type merge -p '{"spec":{"values":{"currency":"EUR"}}}'
#   kubectl label ccl paris size=large
#   kubectl apply -f examples/delivery/shop.yaml
#   kubectl wait -n clustercontroller-system --for=condition=Ready dlv/shop
#   clustercontroller delivery status shop
#   clustercontroller delivery render shop paris
apiVersion: clustercontroller.io/v1alpha1
kind: Delivery
metadata:
  name: database
  namespace: clustercontroller-system
spec:
  clusterSelector: "*, !root"
  namespace: shop
  source:
    manifests:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: database}
        spec:
          selector:
            matchLabels: {app: database}
          template:
            metadata:
              labels: {app: database}
            spec:
              containers:
                - {name: redis, image: "redis:7.4"}
      - apiVersion: v1
        kind: Service
        metadata: {name: database}
        spec:
          selector: {app: database}
          ports:
            - port: 6379
---
apiVersion: clustercontroller.io/v1alpha1
kind: Delivery
metadata:
  name: shop
  namespace: clustercontroller-system
spec:
  clusterSelector: "*, !root"
  namespace: shop
  # Each cluster begins once its own database is Ready.
  dependsOn: [database]
  variants:
    - name: large
      clusterLabelSelector:
        matchLabels: {size: large}
      patches:
        - target: {kind: Deployment, name: web}
          patch:
            spec: {replicas: 3}
  source:
    manifests:
      - apiVersion: batch/v1
        kind: Job
        metadata:
          name: migrate
          annotations:
            # It must complete before step 0, where the other objects are.
            clustercontroller.io/step: "-1"
        spec:
          template:
            spec:
              restartPolicy: OnFailure
              containers:
                - name: migrate
                  image: redis:7.4
                  command: [redis-cli, -h, database, SET, schema, "1"]
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: 1
          selector:
            matchLabels: {app: web}
          template:
            metadata:
              labels: {app: web}
            spec:
              containers:
                - name: web
                  image: nginx:1.27
                  env:
                    - {name: SITE, value: "${cluster.name}"}
                    - {name: CURRENCY, value: "${cluster.values.currency:-USD}"}
