/* What this kernel can do, found by trying it on ourselves, never from its version. */
#pragma once

#include "base/base.h"
#include "bpf/abi.h"

struct closer;

struct features {
	bool uprobes;
	bool multi_links;        /* many probes in one link, for all threads of a process */
	bool sessions;           /* an entry probe can skip its return probe */
	bool safe_return_probes; /* a seccomp filter cannot kill a process for having one */
	bool function_tracing;   /* system calls can be hooked one by one */
	bool fault_tracepoints;
	struct prices prices;
};

/*
 * Fails, with one line that names the cause and the fix, where no program of ours can load: no
 * privilege, no BTF, lockdown, or too old a kernel. Links that it is done with go to `closer`.
 */
int features_probe(struct closer *closer, struct features *out);
