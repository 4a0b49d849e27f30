/*
 * Estimates the cache part of a v1 cgroup's kernel memory. The cgroup's and the machine's counters
 * are compared interval by interval, since other cgroups fill and drop caches too.
 */
#include "target/dentry_cache_estimate.h"

/* The kernel updates each counter in batches, so one may run ahead of the other by this much. */
#define BATCH_BYTES (1.0 * MIB)

s64 cache_estimate_add(struct cache_estimate *estimate, s64 kernel_bytes, s64 machine_cache_bytes)
{
	if (!estimate->has_begun || kernel_bytes < estimate->least_kernel_bytes)
		*estimate = (struct cache_estimate){true, kernel_bytes, kernel_bytes,
						    .machine_bytes = machine_cache_bytes};
	double gain_bytes = (double)(kernel_bytes - estimate->kernel_bytes);
	double machine_gain_bytes = (double)(machine_cache_bytes - estimate->machine_bytes);
	double most_bytes = (double)(kernel_bytes - estimate->least_kernel_bytes);

	if (machine_gain_bytes >= 0) {
		estimate->kernel_gain_bytes += MAX(gain_bytes, 0);
		estimate->machine_gain_bytes +=
			MIN(machine_gain_bytes, MAX(gain_bytes, 0) + BATCH_BYTES);
		estimate->cache_bytes += machine_gain_bytes;
	} else {
		/*
		 * The machine's caches shrank, which hides this cgroup's part. Assume that the same
		 * fraction of its gain is cache as before.
		 */
		double share = estimate->kernel_gain_bytes > 0
				       ? estimate->machine_gain_bytes / estimate->kernel_gain_bytes
				       : 1;

		estimate->cache_bytes += gain_bytes * MIN(share, 1);
	}
	estimate->cache_bytes = CLAMP(estimate->cache_bytes, 0, most_bytes + BATCH_BYTES);
	estimate->kernel_bytes = kernel_bytes;
	estimate->machine_bytes = machine_cache_bytes;
	return (s64)MIN(estimate->cache_bytes, most_bytes);
}
