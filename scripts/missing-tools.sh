#!/usr/bin/env bash
# Names each tool and library that the build needs and cannot find, on any distribution, and then fails.
set -euo pipefail
cd "$(dirname "$0")/.."
missing=()

for tool in make "${CC:-cc}" "${CLANG:-clang}" pkg-config protoc-c; do
	command -v "${tool%% *}" >/dev/null || missing+=("$tool")
done
compgen -G '/usr/lib/linux-tools/*/bpftool' >/dev/null || PATH=$PATH:/usr/sbin command -v bpftool >/dev/null ||
	missing+=(bpftool)
read -ra libraries < <(sed -n 's/^PACKAGES := //p' Makefile)
for library in "${libraries[@]}" capstone; do
	pkg-config --exists "$library" 2>/dev/null || missing+=("$library")
done
${CC:-cc} -E -include libiberty/demangle.h -xc /dev/null &>/dev/null || missing+=(libiberty)

if [ ${#missing[@]} != 0 ]; then
	echo "To build memleak-gpu, this machine lacks these tools or libraries' development files: ${missing[*]}." >&2
	echo "On Debian or Ubuntu, scripts/setup.sh installs them. Without root, install a wheel from \`make wheel\`." >&2
	exit 1
fi
