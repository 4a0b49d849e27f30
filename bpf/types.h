/* The kernel's integer types, for both BPF and user-space code. */
#pragma once

#ifdef __bpf__
#include "vmlinux/vmlinux.h"

/*
 * A function that the verifier checks once, apart from its callers. It must be weak: otherwise
 * clang 18 and later optimise the callers for its range of return values, which the verifier does
 * not know.
 */
#define GLOBAL_FUNCTION __attribute__((noinline, weak))
#else
#include <linux/types.h>
#endif
