#!/usr/bin/env bash
# null_stubs.sh SONAME BINARY...: prints C for each function of that NVIDIA library that the binaries
# import. Each returns 0, which means success in all of them, and gives way to a double's own.
set -euo pipefail
library=${1%%.so*}
shift
case $library in
libcuda) names='cu(?!File)[A-Z]' ;;
libcudart) names='(__)?cuda[A-Z]' ;;
libcufile) names=cuFile ;;
libcublas) names='cublas(?!Lt)' ;;
*) names=${library#lib} ;;
esac
nm -D -u "$@" | { grep -oP " U \K$names\w*" || true; } | sort -u |
	sed 's/.*/__attribute__((weak)) long &(void) { return 0; }/'
