/* The same programs, maps and variables, for a kernel that has no bpf_loop(). See loop.h. */
#define WITHOUT_BPF_LOOP
#include "bpf/memleak.bpf.c" /* NOLINT(bugprone-suspicious-include) */
