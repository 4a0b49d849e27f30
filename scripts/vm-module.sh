#!/usr/bin/env bash
# Builds a module for a guest's x86-64 kernel, as FOLDER/RELEASE/NAME.ko: vm-module.sh 6.1|6.12 SOURCE FOLDER.
# The kernel's headers are downloaded on first use, and never installed.
set -euo pipefail
kernel=$("$(dirname "$0")/vm-kernel.sh" "$1")
release=$(file -b "$kernel/vmlinuz" | sed 's/.* version \([^ ]*\).*/\1/')
headers=$kernel/headers

if [ ! -d "$headers" ]; then
	work=$(mktemp -d "$headers.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	mapfile -t packages < <(apt-cache depends "linux-headers-$release" | grep -oE 'linux-(headers|kbuild)-\S+')
	(cd "$work" && apt-get -qq -o APT::Sandbox::User=root download "${packages[@]}" >&2)
	for package in "$work"/*.deb; do
		dpkg-deb -x "$package" "$work/root"
	done
	sed -i "s| /usr/src/| $headers/usr/src/|" "$work/root/usr/src/linux-headers-$release/Makefile"
	mv "$work/root" "$headers"
fi
mkdir -p "$3/$release"
cp "$2" "$3/$release/"
echo "obj-m := $(basename "$2" .c).o" >"$3/$release/Kbuild"
MAKEFLAGS='' make -s -C "$headers/usr/src/linux-headers-$release" M="$(realpath "$3/$release")" \
	CONFIG_DEBUG_INFO_BTF_MODULES= modules
