#!/bin/sh
# Checks memleak-gpu on a real GPU, in under 8 minutes. Run `make portable` anywhere, copy the
# checkout with build/portable to the GPU machine, and run this there as root.
#
#   PYTHON=PATH   an interpreter whose PyTorch has CUDA (python3)
#   --doubles     rehearse against the test doubles of `make doubles`; says nothing about a GPU
set -eu

checkout=$(cd "$(dirname "$0")/.." && pwd)
build=${MEMLEAK_BUILD:-$checkout/build}
python=${PYTHON:-python3}

die() {
	echo "gpu-check: $1" >&2
	exit "${2:-1}"
}

[ -x "$build/portable/memleak-gpu" ] ||
	die "$build/portable is missing; run 'make portable' on a machine that can build, and copy it here"
case "$*" in
"")
	# Device nodes alone prove nothing, so ask the driver for a context.
	why=$(timeout 20 "$build/portable/cuda-driver" load init 2>&1 </dev/null) ||
		die "this machine has no NVIDIA GPU that CUDA can use ($why); nothing was checked"
	;;
--doubles)
	[ -e "$build/doubles/site-packages/torch.py" ] ||
		die "the test doubles are missing; run scripts/conda-envs.sh, then 'make doubles'"
	;;
*)
	die "usage: [PYTHON=PATH] $0 [--doubles]" 2
	;;
esac
[ "$(id -u)" = 0 ] || die "loading BPF programs needs root; run this with sudo"
command -v "$python" >/dev/null || die "no $python; set PYTHON to an interpreter that has PyTorch"

exec "$python" "$checkout/scripts/gpu_check.py" "$build" "$@"
