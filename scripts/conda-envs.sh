#!/usr/bin/env bash
# Makes the conda-forge environments that some tests need, if micromamba is installed.
# They take about 14 GB, in $MEMLEAK_ENVS. Without one, its tests are skipped by name.
set -euo pipefail
envs=${MEMLEAK_ENVS:-/var/cache/memleak-gpu/envs}

if ! command -v micromamba >/dev/null; then
	echo "$0: no micromamba, so the tests that need conda-forge will be skipped" >&2
	exit 0
fi

conda_forge() {
	local action=$1 prefix=$2
	shift 2
	if ! micromamba "$action" -y -q -p "$prefix" --override-channels -c conda-forge "$@" >&2; then
		rm -rf "$prefix"
		echo "$0: could not create $prefix; its tests will be skipped" >&2
	fi
}

create() {
	local prefix=$envs/$1
	shift
	[ ! -d "$prefix/conda-meta" ] || return 0
	echo "creating $prefix" >&2
	conda_forge create "$prefix" "$@"
}

mkdir -p "$envs"
for version in 3.8 3.9 3.10 3.11 3.12 3.13 3.14 3.15; do
	create "python$version" "python=$version"
done
create python3.14t python=3.14 python-freethreading
for version in 2.28 2.34; do
	create "glibc-$version" --no-deps "sysroot_linux-64=$version"
done
create torch python=3.12 'pytorch=*=cpu*' numpy memray
create tensorflow python=3.11 'tensorflow=*=cpu*'
create ml python=3.12 'pytorch=*=cpu*' pandas pyarrow transformers accelerate ipykernel pympler guppy3 \
	lightning fastapi uvicorn gunicorn jax 'jaxlib=*=cpu*' polars 'onnxruntime=*=*cpu*' onnx
create cuda-compat cuda-compat cuda-nvml-dev

# PyTorch for CUDA, without NVIDIA's libraries: the test doubles stand in for those, and would lose
# to real ones on its RPATH. So what its CPU side needs is named here.
export CONDA_OVERRIDE_CUDA=12.9
create torch-cuda python=3.13 numpy filelock fsspec jinja2 networkx sympy typing_extensions \
	setuptools mkl=2025.3 'libblas=*=*mkl' libprotobuf=6.33.5 libabseil=20260107 fmt=12.1 sleef libuv
if [ -d "$envs/torch-cuda/conda-meta" ] && [ ! -e "$envs/torch-cuda/lib/libc10_cuda.so" ]; then
	conda_forge install "$envs/torch-cuda" --no-deps 'pytorch=2.10.0=cuda129_mkl_py313*' \
		'libtorch=2.10.0=cuda129_mkl*' cuda-cudart-dev_linux-64=12.9 cuda-crt-dev_linux-64=12.9
fi
# Older layouts of its caching allocator. The tests take every libtorch-2.* that they find.
create libtorch-2.1 --no-deps 'libtorch=2.1.*=cuda120*' libnuma
create libtorch-2.5 --no-deps 'libtorch=2.5.1=cuda126*'
