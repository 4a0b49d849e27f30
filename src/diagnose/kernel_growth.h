/*
 * Growth of the kernel's own memory. The counters of a cgroup and of the machine show that it
 * grows, and the rows of the `kernel` layer show whose it is.
 */
#pragma once

#include "diagnose/causes.h"

struct kernel_growth {
	GHashTable *cgroups; /* by path */
	struct trend machine;
	u64 sample;
};

void kernel_growth_init(struct kernel_growth *growth);
void kernel_growth_clear(struct kernel_growth *growth);
void kernel_growth_observe(struct kernel_growth *growth, const struct groups *groups,
			   const struct snapshot *sample);

/*
 * Appends a cause to `causes` for each growth of kernel memory. Sets `sample->wants_kernel_layer`
 * if the kernel's allocations should be traced. Returns whether kernel memory has begun to rise,
 * too recently for a verdict.
 */
bool kernel_growth_find(const struct kernel_growth *growth, const struct groups *groups,
			struct snapshot *sample, GArray *causes);
/* Appends the evidence for a cause of CAUSE_KERNEL: its kernel functions, and its descriptors. */
void kernel_growth_describe(GString *out, const struct cause *cause);
