#!/usr/bin/env bash
# usage: systemd.sh DIRECTORY CGROUP
#
# Boots a systemd of its own, as PID 1 of a throw-away copy of this machine with DIRECTORY/files laid over it and
# DIRECTORY/shared at /run/shared. It starts only a journal, and shares only the network. It ends with this process.
set -euo pipefail
dir=$1

if (($$ != 1)); then
  echo $$ >"$2/cgroup.procs"
  exec unshare --mount --pid --uts --ipc --cgroup --kill-child "$0" "$@"
fi

mkdir "$dir/memory"
mount -t tmpfs tmpfs "$dir/memory"
cd "$dir/memory"
mkdir upper work root
mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work root
cd root

mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
# PID 1 would tune the kernel, which is not ours.
mount --bind -o ro proc/sys proc/sys
for path in dev run tmp; do mount -t tmpfs -o mode=755 tmpfs $path; done
chmod 1777 tmp
cp --archive /dev/{null,zero,full,random,urandom,tty} dev
mkdir dev/pts run/shared run/units
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
mount --bind "$dir/shared" run/shared

rm -rf etc/systemd/system/* etc/clustercontroller var/lib/{,private/}clustercontroller var/log/journal
cp --recursive --remove-destination "$dir/files/." .
cp lib/systemd/system/systemd-journald.{service,socket} run/units
for target in sysinit basic shutdown multi-user; do
  printf '[Unit]\nDefaultDependencies=no\nWants=systemd-journald.service\n' >run/units/$target.target
done

mkdir .old
pivot_root . .old
umount --lazy /.old
# Credentials reach a service by propagation. These mounts are private, so nothing spreads beyond this machine.
mount --make-rshared /
exec setpriv --bounding-set=-sys_boot,-sys_module,-sys_time,-sys_rawio,-syslog,-audit_control,-audit_read \
  env --ignore-environment container=test SYSTEMD_UNIT_PATH=/etc/systemd/system:/run/units SYSTEMD_GENERATOR_PATH=/none \
  /lib/systemd/systemd --unit=multi-user.target
