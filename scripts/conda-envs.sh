#!/usr/bin/env bash
# Makes the conda-forge environments that some tests need, if micromamba is installed.
# They take about 10 GB, in $MEMLEAK_ENVS. Without one, its tests are skipped by name.
set -euo pipefail
envs=${MEMLEAK_ENVS:-/var/cache/memleak-gpu/envs}

if ! command -v micromamba >/dev/null; then
	echo "$0: no micromamba, so the tests that need conda-forge will be skipped" >&2
	exit 0
fi

create() {
	local prefix=$envs/$1
	shift
	[ ! -d "$prefix/conda-meta" ] || return 0
	echo "creating $prefix" >&2
	if ! micromamba create -y -q -p "$prefix" --override-channels -c conda-forge "$@" >&2; then
		rm -rf "$prefix"
		echo "$0: could not create $prefix; its tests will be skipped" >&2
	fi
}

mkdir -p "$envs"
for version in 3.8 3.9 3.10 3.11 3.12 3.13 3.14; do
	create "python$version" "python=$version"
done
create torch python=3.12 'pytorch=*=cpu*' numpy memray
create tensorflow python=3.11 'tensorflow=*=cpu*'
create cuda-compat cuda-compat cuda-nvml-dev
# PyTorch's real CUDA allocator, without the gigabytes of CUDA libraries that it would bring.
CONDA_OVERRIDE_CUDA=12.9 create libtorch-cuda --no-deps 'libtorch=2.10.0=cuda129_mkl*' \
	'cuda-cudart-dev_linux-64=12.9' 'cuda-crt-dev_linux-64=12.9' libstdcxx libgcc
