#!/usr/bin/env bash
# Prints the folder of an unpacked Debian kernel: vm-kernel.sh 5.10|6.1|6.12[-arm64[-16k]].
# The package is downloaded on first use, and never installed.
set -euo pipefail
series=${1%%-*}
flavour=amd64
[ "$1" = "$series" ] || flavour=${1#*-}
folder=${MEMLEAK_KERNELS:-/var/cache/memleak-gpu/kernels}/$1
# What the guest needs to mount the host's folders and a container's root, and to swap.
modules=(virtio_pci 9pnet_virtio 9p overlay zram)

# Copies a module after those that it depends on, numbered in the order of loading.
add_module() {
	local name=$1 file dependency
	file=$(find package -name "${name//[-_]/[-_]}.ko*" -print -quit)
	if [ -z "$file" ] || compgen -G "kernel/modules/*.$name.ko" >/dev/null; then
		return 0 # built in, or there already
	fi
	xz -dcf "$file" >"$name.ko"
	for dependency in $(tr '\0' '\n' <"$name.ko" | sed -n 's/^depends=//p' | tr , ' '); do
		add_module "$dependency"
	done
	mv "$name.ko" "kernel/modules/$((++count)).$name.ko"
}

apt_options=(-o APT::Sandbox::User=root)

# Lists packages that this machine's apt does not know in the work folder, from the mirrors that it uses.
list_packages() {
	local release=bookworm label suite mirror
	[ "$series" != 5.10 ] || release=bullseye
	for label in Debian Debian-Security; do
		suite=$release
		[ $label = Debian ] || suite+=-security
		[ $suite != bullseye-security ] || continue
		mirror=$(apt-get indextargets --format "\$(REPO_URI)" 'Origin: Debian' "Label: $label" | sed -n 1p)
		echo "deb [arch=${flavour%-*} signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
	done >sources.list
	mkdir -p lists/partial
	apt_options+=(-o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=/nonexistent
		-o "APT::Architecture=${flavour%-*}" -o "Dir::State::Lists=$PWD/lists" -o Dir::Cache::PkgCache= -o Dir::Cache::SrcPkgCache=)
	apt-get -qq "${apt_options[@]}" update >&2
}

if [ ! -f "$folder/vmlinuz" ]; then
	mkdir -p "${folder%/*}"
	work=$(mktemp -d "$folder.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	[[ $series != 5.10 && $flavour = amd64 ]] || list_packages
	package=$(apt-cache "${apt_options[@]}" search --names-only "^linux-image-${series//./\\.}\.[0-9]+[-+][0-9a-z.]+-$flavour-unsigned$" |
		cut -d' ' -f1 | sort -V | tail -1)
	if [ -z "$package" ]; then
		echo "apt has no Debian kernel $series; run apt-get update on Debian 12, or put vmlinuz and modules/ in $folder" >&2
		exit 1
	fi
	apt-get -qq "${apt_options[@]}" download "$package" >&2
	dpkg-deb -x ./*.deb package
	mkdir -p kernel/modules
	count=10
	for module in "${modules[@]}"; do
		add_module "$module"
	done
	mv package/boot/vmlinuz-* kernel/vmlinuz
	mv -T kernel "$folder"
fi
echo "$folder"
