# PID 1 of the cluster's namespaces. When it exits, the kernel ends every process and mount in them.
set -eu

mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /var/log
# The kubelet and the CNI plugins write to fixed paths under /var/lib.
mkdir /run/upper /run/work
mount -t overlay -o lowerdir=/var/lib,upperdir=/run/upper,workdir=/run/work overlay /var/lib
for private in /var/lib/kubelet /var/lib/cni; do
  mkdir -p $private
  mount -t tmpfs tmpfs $private
done

# The kubelet would retune the whole host's kernel. Show it the values it wants, in this mount namespace only.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  stand_in=$(mktemp -p /run)
  echo "${setting#*=}" >"$stand_in"
  mount --bind "$stand_in" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

ip link set lo up
# With an address of its own, the bridge does not take a new one each time a pod comes or goes.
ip link add cni0 address 02:00:00:00:00:01 type bridge
ip addr add "$NODE_IP/16" dev cni0
ip link set cni0 up
ip route add "$SERVICE_CIDR" dev cni0
# A simulated pod's address then refuses a connection, as that of a pod with nothing listening does.
ip route add local 198.18.0.0/15 dev lo

echo ready
# Waiting for a child also reaps orphans. A shell may replace itself with its last command, so that is not `cat`.
cat >/dev/null
exit 0
