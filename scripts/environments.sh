#!/usr/bin/env bash
# Makes the Python environments of the tests, in $MEMLEAK_ENVS: environments.sh [all | NAME...].
# With no argument it makes those that scripts/test.sh needs; `all` adds those of scripts/test-all.sh.
#
# Most are venvs of the wheels that are pinned in tests/environments/NAME.txt. Those files list every
# wheel, so that NVIDIA's libraries, for which the test doubles stand in, can be left out.
# The others come from conda-forge. Without micromamba they are not made, and their tests are skipped.
set -euo pipefail
cd "$(dirname "$0")/.."
envs=${MEMLEAK_ENVS:-/var/cache/memleak-gpu/envs}
python=/usr/bin/python3
packages=$("$python" -c 'import sys; print("lib/python%d.%d/site-packages" % sys.version_info[:2])')
requested=" $* "

# environment TIER NAME RECIPE ARGUMENT...: runs the recipe, with $prefix set, unless it has been run.
# The last thing written is a checksum of the recipe, its arguments and the files and other
# environments that they name. So one without the right checksum is outdated or half made.
environment() {
	local tier=$1 name=$2 prefix=$envs/$2 checksum argument
	shift 2
	[[ $tier = default || $requested = *" all "* || $requested = *" $name "* ]] || return 0
	checksum=$(
		declare -f "$1"
		for argument; do
			echo "$argument"
			if [ -f "$argument" ]; then sed '/^#/d' "$argument"; fi
			[ "$argument" = "$name" ] || cat "$envs/$argument/.made" 2>/dev/null || true
		done
	)
	checksum=$(sha256sum <<<"$checksum")
	[ "$(cat "$prefix/.made" 2>/dev/null)" != "$checksum" ] || return 0
	if [[ $1 = conda_* ]] && ! command -v micromamba >/dev/null; then
		echo "$0: no micromamba, so the tests that need $name will be skipped" >&2
		return 0
	fi
	echo "Making $prefix." >&2
	rm -f "$prefix/.made"
	rm -rf "$prefix"
	"$@" >&2
	echo "$checksum" >"$prefix/.made"
}

# install REQUIREMENTS
install() {
	"$prefix/bin/python" -m pip install --quiet --disable-pip-version-check --no-cache-dir --no-deps \
		--only-binary :all: --requirement "$1"
}

# wheels REQUIREMENTS
wheels() {
	"$python" -m venv "$prefix"
	install "$1"
}

# Starts from the packages of another environment. Hard links take no room, and keep each RPATH inside
# the new environment.
linked_to() {
	"$python" -m venv --without-pip "$prefix"
	cp -al "$envs/$1/$packages/." "$prefix/$packages"
}

# wheels_added_to NAME REQUIREMENTS
wheels_added_to() {
	linked_to "$1"
	install "$2"
}

# PyPI's PyTorch is built for CUDA, and does not load without NVIDIA's libraries. With the real runtime,
# which finds no driver, and empty stand-ins for the rest, it computes on the CPU as it does for a user.
pytorch_for_cpu() {
	wheels "$1"
	tests/doubles/null_libraries.sh "$prefix/$packages"/nvidia/cu*/lib "$prefix/$packages"/torch/lib/*.so
}

# for_doubles RECIPE ARGUMENT...: a library on PyTorch's RPATH would be loaded in place of its double.
for_doubles() {
	"$@"
	rm -rf "$prefix/$packages"/nvidia/*/lib
}

conda_forge() {
	micromamba create -y -q -p "$prefix" --override-channels -c conda-forge "$@"
}

# conda_with_wheels REQUIREMENTS PACKAGE...
conda_with_wheels() {
	conda_forge "${@:2}"
	install "$1"
}

# conda-forge's PyTorch for CUDA, without NVIDIA's libraries. So what its CPU side needs is named here.
conda_pytorch() {
	export CONDA_OVERRIDE_CUDA=12.9
	conda_forge python=3.13 numpy filelock fsspec jinja2 networkx sympy typing_extensions setuptools \
		mkl=2025.3 'libblas=*=*mkl' libprotobuf=6.33.5 libabseil=20260107 fmt=12.1 sleef libuv
	micromamba install -y -q -p "$prefix" --override-channels -c conda-forge --no-deps \
		'pytorch=2.10.0=cuda129_mkl_py313*' 'libtorch=2.10.0=cuda129_mkl*' \
		cuda-cudart-dev_linux-64=12.9 cuda-crt-dev_linux-64=12.9
}

mkdir -p "$envs"
exec {lock}<"$envs"
flock "$lock"

pins=tests/environments
environment default torch pytorch_for_cpu $pins/torch.txt
environment default torch-cuda for_doubles linked_to torch
environment default ml wheels_added_to torch $pins/ml.txt
for version in 3.8 3.9 3.10 3.11 3.12 3.13 3.14 3.15; do
	environment default "python$version" conda_forge "python=$version"
done
environment default python3.14t conda_with_wheels $pins/python3.14t.txt python=3.14 python-freethreading
environment default glibc-2.28 conda_forge --no-deps sysroot_linux-64=2.28
environment default auditwheel wheels $pins/auditwheel.txt
environment default cuda-compat conda_forge cuda-compat cuda-nvml-dev

environment extended tensorflow wheels $pins/tensorflow.txt
for release in 2.1 2.5 2.7 vllm; do
	environment extended "torch-cuda-$release" for_doubles wheels "$pins/torch-cuda-$release.txt"
done
environment extended torch-cuda-conda conda_pytorch
environment extended ray wheels_added_to torch-cuda $pins/ray.txt
environment extended jax-cuda for_doubles wheels_added_to ml $pins/jax-cuda.txt
environment extended cupy wheels_added_to torch-cuda $pins/cupy.txt
environment extended cupy-12 for_doubles wheels $pins/cupy-12.txt
environment extended tensorflow-cuda for_doubles wheels_added_to tensorflow $pins/tensorflow-cuda.txt
