/*
 * A limit on how long a thread works. Time spent waiting for a CPU does not count, so a busy
 * machine gets the same answer as an idle one, only later. Time spent blocked does count.
 */
#pragma once

#include "base/base.h"

struct time_limit {
	pid_t thread;
	u64 end_ns;
	u64 waited_ns; /* the CPU wait time by which `end_ns` was already extended */
};

/* Starts a time limit for the calling thread. */
struct time_limit time_limit_start(double seconds);
bool time_limit_has_passed(struct time_limit *limit);
