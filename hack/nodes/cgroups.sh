# shellcheck shell=bash
# Gives the clusters, and each node among them, a cgroup subtree that looks like a whole machine's.
#
# The memory hierarchy is left alone, since whoever runs us may be limiting us through it. We stay in their cgroup
# and create nothing under it. So a pod with a memory limit does not start; requests are fine.

CGROUPS=/sys/fs/cgroup

has_cgroup_v1() { [[ -e $CGROUPS/cpuset/cpuset.cpus && -e $CGROUPS/memory/memory.limit_in_bytes ]]; }

# The directories of the machine's hierarchies, but for memory: "cpu,cpuacct", "systemd", "unified" and so on.
hierarchies() {
  local name
  cut -d: -f2 /proc/self/cgroup | sed -e 's/^name=//' -e 's/^$/unified/' | while read -r name; do
    if [[ $name != memory && -d $CGROUPS/$name ]]; then echo "$name"; fi
  done
}

# Moves the calling shell or subshell into it.
enter_new_cgroup() {
  local hierarchy dir
  for hierarchy in $(hierarchies); do
    dir=$CGROUPS/$hierarchy/$1
    mkdir "$dir"
    if [[ $hierarchy == cpuset ]]; then
      # A new cpuset is empty, and takes no process until it is filled.
      cat "$dir/../cpuset.cpus" >"$dir/cpuset.cpus"
      cat "$dir/../cpuset.mems" >"$dir/cpuset.mems"
    fi
    echo "$BASHPID" >"$dir/cgroup.procs"
  done
}

remove_cgroup() {
  local hierarchy dir
  for hierarchy in $(hierarchies); do
    dir=$CGROUPS/$hierarchy/$1
    [[ ! -d $dir ]] || find "$dir" -depth -type d -delete || return
  done
}

# For use in new mount and cgroup namespaces, where a fresh mount shows only our own subtree.
remount_cgroups() {
  local names hierarchy controller dir
  names=$(hierarchies)
  umount --recursive $CGROUPS
  mount -t tmpfs tmpfs $CGROUPS
  for hierarchy in $names memory; do
    dir=$CGROUPS/$hierarchy
    mkdir "$dir"
    case $hierarchy in
      unified) mount -t cgroup2 cgroup2 "$dir" ;;
      systemd) mount -t cgroup -o none,name=systemd cgroup "$dir" ;;
      *) mount -t cgroup -o "$hierarchy" cgroup "$dir" ;;
    esac
    if [[ $hierarchy == *,* ]]; then
      for controller in ${hierarchy//,/ }; do ln -s "$hierarchy" "$CGROUPS/$controller"; done
    fi
  done
  mount -o remount,bind,ro $CGROUPS/memory
}
