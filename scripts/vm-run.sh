#!/usr/bin/env bash
# Runs a command as root in a QEMU guest, and exits with its status: vm-run.sh 5.10|6.1|6.12 COMMAND...
# With -arm64 or -arm64-16k after the version, the guest is a Debian for arm64, with its own /usr and /etc.
# The guest has two NUMA nodes, pure cgroup v2 and no network.
# It sees /usr, /etc, this checkout and the folders in
# VM_SHARE (separated by colons), and can change none of them. VM_APPEND adds kernel parameters.
set -euo pipefail
if [ $# -lt 2 ]; then
	echo "usage: $0 5.10|6.1|6.12[-arm64[-16k]] COMMAND [ARGUMENT...]" >&2
	exit 2
fi
checkout=$(realpath "$(dirname "$0")/..")
if [[ $1 = *-arm64* ]]; then
	root=$("$checkout/scripts/arm64-root.sh" guest)
	busybox=$root/usr/bin/busybox
	# The processor signs return addresses, by a cheap method. Scalable vectors are slow to emulate.
	machine=(qemu-system-aarch64 -machine virt -cpu "max,pauth-impdef=on,sve=off,sme=off" -accel tcg)
	serial_ports=(ttyAMA0 ttyS0 ttyS1)
	serial_device=pci-serial
else
	root=
	busybox=$(command -v busybox || true)
	# With a thread for each CPU, QEMU can run a stale copy of code that the guest kernel is patching, as
	# it does for a tracepoint. The kernel then panics at a breakpoint that is no longer there.
	machine=(qemu-system-x86_64 -accel "tcg,thread=single" -cpu Nehalem)
	serial_ports=(ttyS0 ttyS1 ttyS2)
	serial_device=isa-serial
fi
if ! command -v "${machine[0]}" >/dev/null || ! command -v cpio >/dev/null || [ -z "$busybox" ] ||
	ldd "$busybox" &>/dev/null; then
	echo "a guest needs ${machine[0]}, cpio and a static BusyBox: apt-get install qemu-system cpio busybox-static" >&2
	exit 1
fi
kernel=$("$checkout/scripts/vm-kernel.sh" "$1")
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir "$work/initrd"
cp -r "$kernel/modules" "$busybox" "$work/initrd/"
cp "$checkout/scripts/vm-init.sh" "$work/initrd/init"
{
	echo "export PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 MEMLEAK_PATIENCE=${MEMLEAK_PATIENCE:-600}"
	printf 'cd %q &&' "$checkout"
	printf ' %q' "$@"
} >"$work/initrd/command"

IFS=: read -ra folders <<<"/usr:/etc:$checkout${VM_SHARE:+:$VM_SHARE}"
shares=()
for i in "${!folders[@]}"; do
	echo "share$i ${folders[i]}" >>"$work/initrd/shares"
	source=${folders[i]}
	((i > 1)) || source=$root$source
	shares+=(-virtfs "local,path=${source//,/,,},mount_tag=share$i,security_model=none,readonly=on,multidevs=remap")
done
(cd "$work/initrd" && find . | cpio -o -H newc 2>/dev/null) >"$work/initrd.cpio"

timeout --foreground "${VM_TIMEOUT:-3600}" "${machine[@]}" -smp 2,sockets=2 -m 4G \
	-object memory-backend-ram,id=near,size=2G -numa node,memdev=near,cpus=0 \
	-object memory-backend-ram,id=far,size=2G -numa node,memdev=far,cpus=1 \
	-nodefaults -nic none -display none -no-reboot "${shares[@]}" \
	-kernel "$kernel/vmlinuz" -initrd "$work/initrd.cpio" \
	-append "console=${serial_ports[0]} output_port=/dev/${serial_ports[1]} status_port=/dev/${serial_ports[2]} quiet panic=-1 mitigations=off cgroup_no_v1=all numa_balancing=disable cryptomgr.notests memleak_gpu.guest ${VM_APPEND:-}" \
	-serial "file:$work/console" -chardev stdio,id=output -chardev "file,id=status,path=$work/status" \
	-device "$serial_device,chardev=output" -device "$serial_device,chardev=status" </dev/null || true

status=$(tr -dc 0-9 <"$work/status")
if [ -z "$status" ]; then
	echo "the guest ended before the command did; its console said:" >&2
	tail -80 "$work/console" >&2
fi
exit "${status:-1}"
