#!/usr/bin/env bash
# Runs tests in an arm64 guest: vm-arm64-tests.sh KERNEL PROGRAM ARM64_BUILD TEST...
# Then this machine's PROGRAM must read a recording from the guest as the guest did, and the reverse.
set -euo pipefail
kernel=$1 program=$2 build=$3
shift 3
ours=tests/fixtures/format-2.rec
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The guest can write to none of our folders, so it prints its files as a line of text.
# shellcheck disable=SC2016 # The guest's shell expands these.
in_guest='python3 -m pytest -v -p no:cacheprovider "${@:2}" && cd /tmp && tool=$MEMLEAK_BUILD/memleak-gpu &&
	$tool report --json arm64.rec >arm64.json && $tool report --json "$1" >x86_64.json &&
	echo "files $(busybox tar c arm64.rec arm64.json x86_64.json | base64 -w0)"'
share=$build
[[ $build != "$PWD"/* ]] || share=
VM_SHARE=$share scripts/vm-run.sh "$kernel" env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 MEMLEAK_BUILD="$build/guest" \
	bash -c "$in_guest" - "$PWD/$ours" "$@" | tee "$work/output" | grep --line-buffered -v '^files '
sed -n 's/^files //p' "$work/output" | base64 -d | tar x -C "$work"
"$program" report --json "$work/arm64.rec" | cmp - "$work/arm64.json"
"$program" report --json "$ours" | cmp - "$work/x86_64.json"
echo "Each architecture reads the other's recording, with the same result."
