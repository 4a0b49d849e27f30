#!/usr/bin/env bash
# Installs what the tests need, builds, lints, and runs all but the extended tests.
# Arguments go to pytest, but for a first --all, which test-all.sh gives.
set -euo pipefail
cd "$(dirname "$0")/.."
if [ "$(id -u)" != 0 ]; then
	exec sudo --preserve-env=PATH,MEMLEAK_ENVS scripts/test.sh "$@"
fi

target="test"
tier=()
lint=(ANALYZER_STEPS=15000)
if [ "${1:-}" = --all ]; then
	target="test-all"
	tier=(all)
	lint=()
	shift
fi

scripts/setup.sh "$target"
scripts/environments.sh "${tier[@]}"
make -s -j "$(nproc)" test-programs
make -s wheel || echo "$0: there is no wheel, so its tests will be skipped" >&2
# The layout of code differs between versions of clang-format, so CI alone lints, on Debian 12.
if [ -n "${CI:-}" ]; then
	make -s -j "$(nproc)" lint "${lint[@]}"
fi
make -s "$target" TESTS="${*@Q}"
