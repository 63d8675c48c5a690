#!/usr/bin/env bash
# Sourced by the lab's scripts: where things are, and how a node is started, entered and killed.
# shellcheck disable=SC2034 # the scripts use what is set here

here=$(dirname "$(readlink -f "$0")")
export LAB_DIR=${LAB_DIR:-/var/lib/skep-lab}
export KUBECONFIG=$LAB_DIR/run/admin.kubeconfig
export PATH=$LAB_DIR/tools/bin:$LAB_DIR/debian/usr/bin:$LAB_DIR/debian/usr/sbin:$PATH
run=$LAB_DIR/run
first_ip=10.200.0.1 second_ip=10.200.0.10 visitor_ips=(10.200.0.{2..9})
first_pods=10.244.0.0/17 second_pods=10.244.128.0/17

die() { echo "lab: $*" >&2; exit 1; }
step() { echo "lab: $*" >&2; }

# Retries a command for up to $1 seconds, times LAB_PATIENCE on a slow machine.
await() {
  local deadline=$((SECONDS + $1 * ${LAB_PATIENCE:-1})) what=$2
  shift 2
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "$what did not come up; its logs are in $run/log"
    sleep 0.3
  done
}

# Chooses the node that the functions below work on.
choose_node() {
  number=$1
  case $number in
    1) node=lab-node address=$first_ip state=$run group=lab ;;
    2) node=lab-node-2 address=$second_ip state=$run/node-2 group=lab-2 ;;
    *) die "LAB_NODE must be 1 or 2" ;;
  esac
}

# with_node NUMBER COMMAND...
with_node() (choose_node "$1" && shift && "$@")

hardware_address() { printf '02:00:0a:c8:00:%02x' "${1##*.}"; }

# Makes the node's network namespace, with a cable to the visitor host's bridge.
connect_node() {
  ip netns add "$node"
  ip -n "$node" link add eth0 address "$(hardware_address "$address")" type veth peer name "$node" netns lab-visitor
  ip -n lab-visitor link set "$node" master eth0 up
  ip -n "$node" addr add "$address/24" dev eth0
  ip -n "$node" link set lo up
  ip -n "$node" link set eth0 up
  ip -n "$node" route add default via "${visitor_ips[0]}"
}

# Lists the node's cgroups. Version 1 nests one under the caller's own in each hierarchy;
# version 2 cannot delegate from a cgroup that holds processes, so it starts from the top.
node_cgroups() {
  if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
    echo "+cpu +cpuset +memory +pids" >/sys/fs/cgroup/cgroup.subtree_control
    echo "/sys/fs/cgroup/$group"
    return
  fi
  local controllers path mount
  while IFS=: read -r _ controllers path; do
    mount=/sys/fs/cgroup/${controllers#name=}
    [[ -n $controllers ]] || mount=/sys/fs/cgroup/unified
    [[ ! -d $mount ]] || echo "$mount${path%/}/$group"
  done </proc/self/cgroup
}

start_node() {
  node_cgroups >"$state/cgroups"
  (
    while read -r cgroup; do
      mkdir -p "$cgroup"
      if [[ -e $cgroup/tasks && -e $cgroup/cpuset.cpus ]]; then
        cat "$cgroup/../cpuset.cpus" >"$cgroup/cpuset.cpus"
        cat "$cgroup/../cpuset.mems" >"$cgroup/cpuset.mems"
      fi
      echo $BASHPID >"$cgroup/cgroup.procs"
    done <"$state/cgroups"
    echo $BASHPID >"$state/node.pid"
    exec setsid nsenter --net="/run/netns/$node" \
      unshare --mount --uts --ipc --cgroup --pid --fork --kill-child --mount-proc "$here/node" "$number"
  ) </dev/null >>"$state/log/node.log" 2>&1 &
  if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
    await 10 "the node's cgroup" test -d "/sys/fs/cgroup/$group/init"
    echo $! >"/sys/fs/cgroup/$group/init/cgroup.procs"
  fi
}

# A cgroup is busy for a moment after its last process has been killed.
remove_cgroup() {
  for _ in {1..10}; do
    [[ -d $1 ]] || break
    find "$1" -depth -type d -delete 2>/dev/null || sleep 0.2
  done
}

# Kills every process of the node at once, and keeps its files.
kill_node() {
  if is_up; then
    kill -KILL "$(pgrep -P "$(<"$state/node.pid")")"
    while is_up; do sleep 0.2; done
  fi
  if [[ -e $state/cgroups ]]; then
    local cgroup
    while read -r cgroup; do remove_cgroup "$cgroup"; done <"$state/cgroups"
  fi
  ip -n lab-visitor link delete "$node" 2>/dev/null || true
  ip netns delete "$node" 2>/dev/null || true
}

is_up() { [[ -s $state/node.pid && /proc/$(<"$state/node.pid")/ns/net -ef /run/netns/$node ]]; }
as_visitor() { nsenter --net=/run/netns/lab-visitor "$@"; }
on_node() {
  is_up || die "$node is not up"
  nsenter --all --wdns="$PWD" --target "$(pgrep -P "$(<"$state/node.pid")")" "$@"
}

images() { on_node ctr --namespace k8s.io images "$@"; }
