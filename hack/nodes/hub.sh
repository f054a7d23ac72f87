#!/usr/bin/env bash
# PID 1 of the namespaces that `run` made. Lays the network, starts the clusters, and then runs the command.
#
# etcd, the control planes and the command share this network namespace. Each node has its own, on a bridge.
set -euo pipefail
source "$(dirname "$0")/common.sh"
source "$SCRIPTS/cgroups.sh"

make_bridge() {
  ip link set lo up
  ip link add hub type bridge
  ip address add "$NODES_HUB/24" dev hub
  ip link set hub up
  echo 1 >/proc/sys/net/ipv4/ip_forward
}

# Pods of different clusters reach each other by way of the hub.
make_node_network() {
  local node=node$1
  ip netns add "$node"
  ip link add "$node" type veth peer name eth0 netns "$node"
  ip link set "$node" master hub up
  ip -n "$node" address add "$(node_ip "$1")/24" dev eth0
  ip -n "$node" link set lo up
  ip -n "$node" link set eth0 up
  ip -n "$node" route add 10.244.0.0/16 via "$NODES_HUB"
  ip route add "$(pod_cidr "$1")" via "$(node_ip "$1")"
}

start_node() (
  enter_new_cgroup "node$1"
  exec nsenter --net="/run/netns/node$1" unshare --mount --uts --cgroup "$SCRIPTS/node.sh" "$1"
)

# A proxy is out of reach from here.
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
remount_cgroups
# ip keeps its namespaces under /run.
mount -t tmpfs tmpfs /run
make_bridge

etcd --data-dir="$NODES_DIR/etcd" --listen-client-urls="$ETCD_URL" --advertise-client-urls="$ETCD_URL" \
  --listen-peer-urls=http://127.0.0.1:2380 --experimental-watch-progress-notify-interval=1s &>"$NODES_DIR/etcd.log" &

for cluster in "${CLUSTERS[@]}"; do
  mkdir "$(cluster_dir "$cluster")"
  make_node_network "$cluster"
  "$SCRIPTS/control-plane.sh" "$cluster" &
  start_node "$cluster" &
done

for cluster in "${CLUSTERS[@]}"; do
  await kubectl_in "$cluster" wait "node/node$cluster" --for=condition=Ready --timeout=5s
  # No pod is admitted before this exists.
  await kubectl_in "$cluster" get serviceaccount default
done
say "${#CLUSTERS[@]} clusters are ready after $SECONDS s; their logs are in $NODES_DIR"

# Not exec: PID 1 must reap the orphans of containerd, which a shell does.
"$@"
