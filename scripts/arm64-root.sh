#!/usr/bin/env bash
# Prints the folder of a Debian 12 for arm64: arm64-root.sh build|guest.
# `build` has the libraries to cross-compile against, and `guest` what the tests run in QEMU.
# The packages are downloaded and unpacked on first use. None of their programs runs here.
set -euo pipefail
case "${1:-}" in
build)
	packages=(libc6-dev libgcc-12-dev libbpf-dev libelf-dev libdw-dev zlib1g-dev libglib2.0-dev libiberty-dev
		libcapstone-dev libjson-c-dev libmicrohttpd-dev libprotobuf-c-dev libncurses-dev liblzma-dev
		libbz2-dev libzstd-dev)
	;;
guest)
	packages=(bash dash coreutils grep sed util-linux mount procps base-files base-passwd busybox-static gcc g++
		libc6-dev python3 python3-pytest python3-numpy python3-torch python3-venv libopenblas0-pthread)
	;;
*)
	echo "usage: $0 build|guest" >&2
	exit 2
	;;
esac
folder=${MEMLEAK_ARM64:-/var/cache/memleak-gpu/arm64}/$1

# No package's installation script runs, so this makes the few links and files that they would.
finish_guest() {
	local multiarch=usr/lib/aarch64-linux-gnu
	for name in bin sbin lib; do
		if [ ! -L "$name" ]; then
			cp -a "$name/." "usr/$name/"
			rm -r "$name"
			ln -s "usr/$name" "$name"
		fi
	done
	ln -sf gcc usr/bin/cc
	ln -sf openblas-pthread/lib{blas.so.3,lapack.so.3,openblas.so.0} "$multiarch/"
	cp usr/share/base-passwd/passwd.master etc/passwd
	cp usr/share/base-passwd/group.master etc/group
	# Bytecode is the same on every architecture, and takes minutes to compile under emulation.
	/usr/bin/python3 -m compileall -qq -j 0 -s "$PWD" -p / "$PWD"/usr/lib/python3* || true
}

if [ "$(cat "$folder/.made" 2>/dev/null)" != "${packages[*]}" ]; then
	if ! command -v mmdebstrap >/dev/null; then
		echo "$0: run scripts/setup.sh arm64 first" >&2
		exit 1
	fi
	echo "Making $folder." >&2
	rm -rf "$folder"
	mkdir -p "${folder%/*}"
	mirror=$(apt-get indextargets --format "\$(REPO_URI)" 'Origin: Debian' 'Label: Debian' | sed -n 1p)
	mmdebstrap --quiet --variant=extract --architectures=arm64 --skip=check/qemu \
		--aptopt=<(apt-config dump Acquire) --include="${packages[*]}" bookworm "$folder" "$mirror" >&2
	cd "$folder"
	if [ "$1" = guest ]; then
		finish_guest
	else
		# A link to an absolute path would lead the linker to this machine's own libraries.
		find usr/lib -type l -lname '/*' | while read -r link; do
			ln -sfr ".$(readlink "$link")" "$link"
		done
	fi
	echo "${packages[*]}" >.made
fi
echo "$folder"
