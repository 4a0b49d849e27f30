/* How much wall time a process loses for the CPU time that our probes take from its threads. */
#pragma once

#include <time.h>

#include "base/base.h"
#include "bpf/types.h"

struct pace {
	pid_t pid;
	clockid_t cpu_clock;
	u64 cpu_ns, cpu_read_ns;
	/* The threads that hit probes since `waited_read_ns`, with a bit per hashed id. */
	u64 recent_threads;
	pid_t thread; /* the one of those threads whose waiting is measured */
	u64 waited_ns, waited_read_ns;
	double waiting_share; /* the fraction of its time that `thread` waits for a CPU */
	bool has_waiting;     /* `waiting_share` has a value, to average the next with */
	double parallelism;   /* CPU time divided by this gives the wall time lost */
};

void pace_start(struct pace *pace, pid_t pid);
/*
 * Reads and clears the bits that BPF has set in `threads_seen`. Waiting for a CPU is measured only
 * if `matters` is set.
 */
void pace_measure(struct pace *pace, __u64 *threads_seen, bool matters, u64 now_ns);
