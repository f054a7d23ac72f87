# shellcheck shell=bash disable=SC2034
# The paths, addresses and few functions that every script here uses.

SCRIPTS=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
CHECKOUT=$(realpath "$SCRIPTS/../..")

WORK=$(realpath --canonicalize-missing "${XDG_CACHE_HOME:-$HOME/.cache}/clustercontroller/nodes")
RUNTIME=$WORK/runtime
IMAGES=$WORK/images

# Kubeconfigs, data and logs. They stay until the next run.
export NODES_DIR=$WORK/run
# The address of the API servers and of the command, which nodes and pods can reach too.
export NODES_HUB=10.200.0.1

CLUSTERS=(1 2)
ETCD_URL=http://127.0.0.1:2379
AWAIT_SECONDS=120

[[ :$PATH: == *:/usr/sbin:* ]] || PATH=$PATH:/usr/sbin

cluster_dir() { echo "$NODES_DIR/cluster$1"; }
api_port() { echo "644$1"; }
node_ip() { echo "10.200.0.1$1"; }
pod_cidr() { echo "10.244.$1.0/24"; }

kubectl_in() {
  kubectl --kubeconfig="$(cluster_dir "$1")/kubeconfig" --cache-dir="$NODES_DIR/kubectl" "${@:2}"
}

say() { echo "nodes: $*" >&2; }

fail() {
  echo "error: $*" >&2
  exit 1
}

# Repeats a command until it succeeds. If that takes too long, fails with its last output.
await() {
  local deadline=$((SECONDS + AWAIT_SECONDS)) output
  until output=$("$@" 2>&1); do
    ((SECONDS < deadline)) || fail "\"$*\" still fails after $AWAIT_SECONDS s; the logs are in $NODES_DIR"$'\n'"$output"
    sleep 0.25
  done
}
