#!/usr/bin/env bash
# Prints the folder of the glibc 2.28 that the portable program is linked against:
# old-glibc.sh x86_64|aarch64. It comes from conda-forge on first use, which takes micromamba.
set -euo pipefail
prefix=${MEMLEAK_SYSROOTS:-${XDG_CACHE_HOME:-$HOME/.cache}/memleak-gpu}/glibc-2.28-$1
sysroot=$prefix/$1-conda-linux-gnu/sysroot

if [ ! -e "$prefix/.made" ]; then
	command -v micromamba >/dev/null || exit 1
	rm -rf "$prefix"
	micromamba create -y -q -p "$prefix" --override-channels -c conda-forge --no-deps \
		"sysroot_linux-${1/x86_64/64}=2.28" >&2
	touch "$prefix/.made"
fi
echo "$sysroot"
