/* What this kernel can do, found by trying it on ourselves, never from its version. */
#pragma once

#include "base/base.h"
#include "bpf/abi.h"

struct closer;
struct probe_groups;

struct features {
	bool uprobes;
	bool multi_links;        /* many probes in one link, for all threads of a process */
	bool sessions;           /* an entry probe can skip its return probe */
	bool safe_return_probes; /* a seccomp filter cannot kill a process for having one */
	bool function_tracing;   /* system calls can be hooked one by one */
	bool fault_tracepoints;
	bool loops;        /* it has bpf_loop() */
	bool growing_maps; /* a hook may allocate a hash map's elements */
	/* Used in place of multi-links on kernels that lack them; else NULL. */
	struct probe_groups *groups;
	struct prices prices;
};

/* Why there can be no probes. */
struct obstacle {
	int error;        /* 0 if there is none */
	const char *text; /* one line, with the cause and the fix */
};

/* What keeps every program of ours from loading: no privilege, no BTF, lockdown, an old kernel. */
struct obstacle features_obstacle(void);
/*
 * Call this only if features_obstacle() found none. The links used for the tests are closed through
 * `closer`, which also owns `out->groups`.
 */
void features_probe(struct closer *closer, struct features *out);
