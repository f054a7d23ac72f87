#!/usr/bin/env bash
# The node of cluster $1: containerd and a kubelet, in network, mount, UTS and cgroup namespaces of their own.
set -euo pipefail
source "$(dirname "$0")/common.sh"
source "$SCRIPTS/cgroups.sh"

cluster=$1
dir=$(cluster_dir "$cluster")
cd "$dir"
PATH=$RUNTIME/usr/bin:$RUNTIME/usr/sbin:$PATH

shield_the_machine() {
  local path setting
  remount_cgroups
  # containerd, the kubelet and the CNI plugins have fixed paths under these.
  for path in /run /var/log /var/lib; do mount -t tmpfs tmpfs $path; done
  # The kubelet sets these, and no namespace covers them. It gets copies to write to.
  for setting in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops} kernel/keys/root_max{keys,bytes}; do
    cat "/proc/sys/$setting" >"/run/${setting//\//.}"
    mount --bind "/run/${setting//\//.}" "/proc/sys/$setting"
  done
  # Volumes need shared mounts. unshare made ours private first, so they are shared with nothing outside.
  mount --make-rshared /
  mount --make-rprivate "$CGROUPS"
}

set_up_network() {
  echo "node$cluster" >/proc/sys/kernel/hostname
  echo 1 >/proc/sys/net/ipv4/ip_forward
  # In place of kube-proxy: the one Service that works is "kubernetes".
  nft --file - <<NFT
table ip services {
  chain prerouting {
    type nat hook prerouting priority -100
    ip daddr 10.96.0.1 tcp dport 443 dnat to $NODES_HUB:$(api_port "$cluster")
  }
}
NFT
  mkdir cni
  cat >cni/pods.conflist <<JSON
{
  "cniVersion": "1.0.0",
  "name": "pods",
  "plugins": [{
    "type": "bridge",
    "bridge": "cni0",
    "isDefaultGateway": true,
    "ipam": {"type": "host-local", "subnet": "$(pod_cidr "$cluster")"}
  }]
}
JSON
}

start_containerd() {
  local image
  cat >containerd.toml <<TOML
version = 2
root = "$dir/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/busybox:1"
restrict_oom_score_adj = true # A negative score needs CAP_SYS_RESOURCE.
cni = { bin_dir = "$RUNTIME/usr/lib/cni", conf_dir = "$dir/cni" }
TOML
  # The kubelet insists on a memory hierarchy, but runc would create cgroups in one that it could see.
  unshare --mount --propagation unchanged \
    sh -c "umount $CGROUPS/memory && exec containerd --config containerd.toml" &>containerd.log &
  await test -S /run/containerd/containerd.sock
  for image in "$IMAGES"/*.tar; do
    ctr --namespace k8s.io images import --base-name "localhost/$(basename "$image" .tar)" "$image" >/dev/null
  done
}

run_kubelet() {
  cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
address: $(node_ip "$cluster")
authentication: {x509: {clientCAFile: "$dir/kubelet-client.crt"}}
cgroupsPerQOS: false
enforceNodeAllocatable: []
# A full disk or a busy machine must not evict pods, nor delete images that cannot be pulled again.
evictionHard: {memory.available: "0%", nodefs.available: "0%", imagefs.available: "0%"}
imageGCHighThresholdPercent: 100
failSwapOn: false
makeIPTablesUtilChains: false
resolvConf: ""
volumePluginDir: "$dir/volume-plugins"
YAML
  await kubectl_in "$cluster" get --raw /readyz
  exec kubelet --config=kubelet.yaml --kubeconfig="$dir/kubeconfig" --root-dir="$dir/kubelet" --cert-dir="$dir/pki" \
    --node-ip="$(node_ip "$cluster")" --oom-score-adj=0 &>kubelet.log
}

shield_the_machine
set_up_network
start_containerd
run_kubelet
