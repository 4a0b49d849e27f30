#!/usr/bin/env bash
# Installs the packages that are missing, on Debian 12, Debian 13 or Ubuntu 24.04: setup.sh [build|test|test-all|bench|arm64].
set -euo pipefail

build=(make gcc libc6-dev clang pkg-config libbpf-dev libelf-dev libdw-dev zlib1g-dev libglib2.0-dev
	libiberty-dev libcapstone-dev libjson-c-dev libmicrohttpd-dev libprotobuf-c-dev
	protobuf-c-compiler protobuf-compiler libncurses-dev python3
	liblzma-dev libbz2-dev libzstd-dev)
test=(g++ git binutils file clang-format clang-tidy libclang-rt-dev libcmocka-dev shellcheck flake8 mypy
	python3-pytest python3-pytest-xdist python3-numpy python3-dev python3-yaml python3-greenlet valgrind
	musl-tools libjemalloc2 libc6-dbg dwz runc golang-go dpkg-dev libcap2-bin util-linux mount procps man-db
	python3-venv iproute2)
# Not every release has these. A test that needs one is skipped without it.
test_optional=(python3-torch libtcmalloc-minimal4 libtcmalloc-minimal4t64 libmimalloc2.0 libmimalloc3
	chromium chromium-driver python3-selenium prometheus clang-19 squashfuse squashfs-tools tmux)
launchers=(slurmctld slurmd slurm-client munge openmpi-bin)
bench=(bpftrace heaptrack redis-server redis-tools libjemalloc2 python3-numpy)

wanted=("${build[@]}")
optional=()
case "${1:-build}" in
build) ;;
test) wanted+=("${test[@]}") optional=("${test_optional[@]}") ;;
test-all) wanted+=("${test[@]}") optional=("${test_optional[@]}" "${launchers[@]}") ;;
bench) wanted+=("${bench[@]}") optional=(python3-torch) ;;
arm64) wanted+=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross mmdebstrap qemu-system-arm cpio python3-venv) ;;
*)
	echo "usage: $0 [build|test|test-all|bench|arm64]" >&2
	exit 2
	;;
esac

if ! command -v apt-get >/dev/null; then
	echo "$0: no apt-get here; install the equivalents of: bpftool ${wanted[*]}" >&2
	echo "That takes libbpf 1.1 and clang 14. With older ones, copy the portable program: see docs/install.md." >&2
	exit 0
fi
# Ubuntu keeps bpftool with the tools of each kernel. Any version of it will do.
if grep -qx 'ID=ubuntu' /etc/os-release; then
	wanted+=(linux-tools-generic)
else
	wanted+=(bpftool)
fi

is_installed() {
	[ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

is_offered() {
	apt-cache policy "$1" 2>/dev/null | grep 'Candidate: [0-9]' >/dev/null
}

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

list_missing() {
	for package in "${wanted[@]}"; do
		is_installed "$package" || echo "$package"
	done
	for package in "${optional[@]}"; do
		if ! is_installed "$package" && is_offered "$package"; then echo "$package"; fi
	done
}

# refuse_old PACKAGE VERSION: ends if the distribution offers nothing as new.
refuse_old() {
	local offered
	offered=$(apt-cache policy "$1" | sed -n 's/^ *Candidate: \([0-9]*:\)\?\([0-9]\)/\2/p')
	if [ -n "$offered" ] && dpkg --compare-versions "$offered" lt "$2"; then
		echo "$0: $1 $offered is too old to build with; $2 is needed. Run \`make portable\` on Debian 12," \
			"and copy build/portable/memleak-gpu here: it needs only glibc 2.28. See docs/install.md." >&2
		exit 1
	fi
}

[ -n "$(list_missing)" ] || exit 0
as_root apt-get update -qq >&2
refuse_old libbpf-dev 1.1
refuse_old clang 14
mapfile -t missing < <(list_missing)

# The tests start these servers themselves, on loopback. Their packages would start them for good.
servers=()
for package in "${missing[@]}"; do
	case $package in prometheus | redis-server | slurmctld | slurmd | munge) servers+=("$package.service") ;; esac
done
if [ ${#servers[@]} != 0 ] && [ -d /run/systemd/system ]; then
	as_root systemctl mask "${servers[@]}" >&2
	trap 'as_root systemctl unmask "${servers[@]}" >&2; as_root systemctl disable "${servers[@]}" >&2' EXIT
fi
echo "Installing ${#missing[@]} packages." >&2
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
