#!/busybox sh
# shellcheck shell=dash
# The first process of a guest started by vm-run.sh. The kernel's command line names
# the serial ports for the command's output and for its exit status.
set -e
/busybox mkdir -p /bin /dev /guest
/busybox --install -s /bin
export PATH=/bin
mount -t devtmpfs dev /dev
for module in /modules/*.ko; do
	[ ! -e "$module" ] || insmod "$module"
done

mount -t tmpfs -o mode=755 root /guest
cd /guest
mkdir proc sys dev run root tmp var var/tmp .layers
chmod 1777 tmp var/tmp
ln -s usr/bin usr/sbin usr/lib usr/lib64 .
# The host's folders are read-only, and what the guest writes to them stays in its memory.
while read -r tag folder; do
	mkdir -p ".$folder" ".layers/$tag/host" ".layers/$tag/upper" ".layers/$tag/work"
	if [ "$folder" = /usr ]; then
		mount -t 9p -o ro,cache=loose,msize=512000 "$tag" usr
		continue
	fi
	layers=/guest/.layers/$tag
	mount -t 9p -o ro,cache=loose,msize=512000 "$tag" "$layers/host"
	mount -t overlay -o "lowerdir=$layers/host,upperdir=$layers/upper,workdir=$layers/work" overlay ".$folder"
done </shares
mount -t proc proc proc
mount -t sysfs sys sys
mount -t securityfs security sys/kernel/security
mount -t cgroup2 cgroup sys/fs/cgroup
echo "+memory +pids +cpu" >sys/fs/cgroup/cgroup.subtree_control
stty -F "${output_port:?}" raw
mount --move /dev dev
mkdir dev/shm dev/pts
mount -t tmpfs shm dev/shm
mount -t devpts pts dev/pts
ln -s /proc/self/fd dev/fd
ip link set lo up
cp /busybox /command .layers/

# A container cannot pivot away from the initial file system, so leave it.
# shellcheck disable=SC2016 # The new shell expands these.
exec switch_root /guest /.layers/busybox sh -c '
	{ /bin/bash /.layers/command </dev/null 2>&1; echo $? >"$status_port"; } | cat >"$output_port"
	/.layers/busybox poweroff -f'
