#!/usr/bin/env bash
# Makes the credentials of cluster $1, and starts its API server, scheduler and controller manager.
set -euo pipefail
source "$(dirname "$0")/common.sh"

cluster=$1
name=cluster$cluster
port=$(api_port "$cluster")
dir=$(cluster_dir "$cluster")
cd "$dir"

# Each cluster has its own, so that a credential sent to the wrong one fails.
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >tokens.csv
openssl genrsa -out service-accounts.key 2048 2>openssl.log
# It is its own issuer, and the cluster's client CA, by which a virtual node knows the API server.
openssl req -x509 -newkey rsa:2048 -nodes -subj /O=system:masters/CN=kube-apiserver \
  -keyout kubelet-client.key -out kubelet-client.crt 2>>openssl.log

cat >kubeconfig <<YAML
apiVersion: v1
kind: Config
current-context: $name
contexts: [{name: $name, context: {cluster: $name, user: admin}}]
clusters: [{name: $name, cluster: {server: "https://$NODES_HUB:$port", certificate-authority: "$dir/apiserver.crt"}}]
users: [{name: admin, user: {token: "$token"}}]
YAML

kube-apiserver --etcd-servers="$ETCD_URL" --etcd-prefix="/$name" \
  --bind-address="$NODES_HUB" --advertise-address="$NODES_HUB" --secure-port="$port" --cert-dir="$dir" \
  --token-auth-file=tokens.csv --client-ca-file=kubelet-client.crt --authorization-mode=RBAC \
  --service-account-key-file=service-accounts.key --service-account-signing-key-file=service-accounts.key \
  --service-account-issuer=https://kubernetes.default.svc --service-cluster-ip-range=10.96.0.0/16 \
  --kubelet-preferred-address-types=InternalIP \
  --kubelet-client-certificate=kubelet-client.crt --kubelet-client-key=kubelet-client.key &>kube-apiserver.log &
await kubectl_in "$cluster" get --raw /readyz

kube-scheduler --kubeconfig=kubeconfig --leader-elect=false --secure-port=0 &>kube-scheduler.log &
kube-controller-manager --kubeconfig=kubeconfig --leader-elect=false --secure-port=0 \
  --root-ca-file=apiserver.crt --service-account-private-key-file=service-accounts.key \
  --flex-volume-plugin-dir="$dir/volume-plugins" &>kube-controller-manager.log &
