/*
 * Estimates how much of a cgroup's kernel memory is reclaimable cache, since cgroup v1 reports only
 * the total. The cgroup's gain counts as dentries and inodes up to the amount that the machine's
 * caches gained at the same time.
 */
#pragma once

#include "base/base.h"

/* Starts zeroed. */
struct cache_estimate {
	bool has_begun;
	/* The cgroup's lowest and latest kernel memory, and the machine's latest cache size. */
	s64 least_kernel_bytes, kernel_bytes, machine_bytes;
	double cache_bytes;
	/*
	 * The gains of the cgroup's kernel memory and of the machine's caches, summed over the
	 * intervals in which those caches did not shrink.
	 */
	double kernel_gain_bytes, machine_gain_bytes;
};

/* Adds a reading. Returns how many bytes of the cgroup's gain since its minimum are cache. */
s64 cache_estimate_add(struct cache_estimate *estimate, s64 kernel_bytes, s64 machine_cache_bytes);
