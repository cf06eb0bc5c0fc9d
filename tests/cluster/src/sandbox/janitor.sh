# Removes what the cluster in folder $1 left. Its input closes when the cluster's processes have ended.
trap '' HUP INT TERM
cat >/dev/null

# Containers that were alive at the end leave their cgroups, empty. Other clusters' cgroups lie beside them.
for task in "$1"/containerd/io.containerd.runtime.v2.task/k8s.io/*; do
  [ -d "$task" ] && rmdir /sys/fs/cgroup/k8s.io/"${task##*/}" /sys/fs/cgroup/*/k8s.io/"${task##*/}" 2>/dev/null
done
[ -d "$1/containerd" ] && rmdir /sys/fs/cgroup/k8s.io /sys/fs/cgroup/*/k8s.io 2>/dev/null

# Without a PID namespace, a process that is being killed may still finish a write.
rm -rf "$1" 2>/dev/null || { sleep 1 && rm -rf "$1"; }
