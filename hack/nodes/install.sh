#!/usr/bin/env bash
# Gets, from Debian's packages, whatever the nodes need and this machine lacks. Kubernetes is binaries.ts's job.
set -euo pipefail
source "$(dirname "$0")/common.sh"

declare -A PACKAGE_OF=(
  [ip]=iproute2 [nft]=nftables [openssl]=openssl [script]=bsdutils [umoci]=umoci
  [pgrep]=procps [systemd-analyze]=systemd
  # The daemon's image gets its files of these from this machine.
  [git]=git [ssh]=openssh-client [tini]=tini [update-ca-certificates]=ca-certificates
)
# Only unpacked, into the work folder: installing them would replace the machine's own, and start a service.
RUNTIME_PACKAGES=(busybox-static containerd containernetworking-plugins runc)

unpack_runtime() (
  staging=$WORK/partial
  rm -rf "$staging"
  mkdir "$staging"
  cd "$staging"
  # apt's own user cannot write in root's cache.
  apt-get download -qq -o APT::Sandbox::User=root "${RUNTIME_PACKAGES[@]}"
  for package in *.deb; do dpkg --extract "$package" root; done
  mv root "$RUNTIME"
  rm -r "$staging"
)

# localhost/busybox:1, which is also every pod's sandbox.
build_busybox_image() (
  staging=$WORK/partial
  rm -rf "$staging"
  mkdir -p "$staging/root/bin" "$IMAGES"
  cd "$staging"
  mkdir -m 1777 root/tmp
  cp "$(PATH=$RUNTIME/bin:$RUNTIME/usr/bin type -P busybox)" root/bin
  for applet in $(root/bin/busybox --list); do
    [[ $applet == busybox ]] || ln -s busybox "root/bin/$applet"
  done
  tar -C root -cf layer.tar .
  umoci init --layout image
  umoci new --image image:1
  umoci raw add-layer --image image:1 layer.tar
  umoci config --image image:1 --config.env PATH=/bin --config.cmd sleep --config.cmd inf
  umoci gc --layout image
  tar -C image -cf busybox.tar .
  mv busybox.tar "$IMAGES"
  rm -r "$staging"
)

missing=()
for program in "${!PACKAGE_OF[@]}"; do
  command -v "$program" >/dev/null || missing+=("${PACKAGE_OF[$program]}")
done
# runc links to it.
[[ $(ldconfig --print-cache) == *libseccomp.so.2* ]] || missing+=(libseccomp2)
# It gives the unit's user a name, without which ssh does not run.
[[ $(ldconfig --print-cache) == *libnss_systemd.so.2* ]] || missing+=(libnss-systemd)

if ((${#missing[@]} > 0)) || [[ ! -d $RUNTIME ]]; then
  command -v apt-get >/dev/null || fail "the container runtime comes from Debian's packages, and there is no apt-get"
  apt-get update -qq >&2
fi
if ((${#missing[@]} > 0)); then
  say "installing ${missing[*]}"
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" </dev/null >/dev/null
fi
if [[ ! -d $RUNTIME ]]; then
  say "unpacking ${RUNTIME_PACKAGES[*]} into $RUNTIME"
  unpack_runtime
fi
[[ -f $IMAGES/busybox.tar ]] || build_busybox_image
