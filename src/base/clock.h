/* Reads the system's clocks as integer nanoseconds. */
#pragma once

#include <time.h>

#include "base/base.h"

static inline u64 clock_ns(clockid_t clock)
{
	struct timespec now = {0};

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* The same clock as bpf_ktime_get_ns(). */
static inline u64 monotonic_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}
