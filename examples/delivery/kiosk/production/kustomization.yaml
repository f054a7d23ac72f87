# Start `clustercontroller playground --dir fleet`, and in another terminal:
#
#   export KUBECONFIG=fleet/root.kubeconfig
#   clustercontroller deliver kiosk paris -n kiosk --kustomize examples/delivery/kiosk/production --yes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
images:
  - {name: nginx, newTag: "1.27"}
