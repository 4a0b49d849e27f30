#!/usr/bin/env bash
# Runs one fuzz target: fuzz.sh build/fuzz/fuzz_NAME [libFuzzer flags].
# It starts from tests/fuzz/seeds/NAME; what it finds stays beside the program.
set -euo pipefail
fuzzer=$1
shift
seeds=$(dirname "$0")/../tests/fuzz/seeds/${fuzzer##*/fuzz_}
mkdir -p "$fuzzer.corpus"
inputs=("$fuzzer.corpus")
if [ -d "$seeds" ]; then
	inputs+=("$seeds")
fi
export G_SLICE=always-malloc
exec "$fuzzer" -timeout=20 -close_fd_mask=3 -artifact_prefix="$fuzzer." "$@" "${inputs[@]}"
