#!/usr/bin/env bash
# Installs what the tests need, builds, lints, and runs them all. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
if [ "$(id -u)" != 0 ]; then
	exec sudo --preserve-env=PATH,MEMLEAK_ENVS scripts/test.sh "$@"
fi

scripts/setup.sh test
scripts/conda-envs.sh
make -s -j "$(nproc)" test-programs
# The layout of code differs between versions of clang-format, so CI alone lints, on Debian 12.
if [ -n "${CI:-}" ]; then
	make -s -j "$(nproc)" lint
fi
make -s test TESTS="$*"
