/*
 * Without BPF nothing reports a fork, an exec or an exit. A *process poll* finds them in /proc
 * instead, so a process that comes and goes between two polls is never seen.
 */
#pragma once

#include "collect/oom_kill_counts.h"

struct process_poll {
	u64 due_ns;
	struct kill_counts kills;
};

/*
 * Brings the set of watched processes up to date, unless that was done a moment ago and `force` is
 * false.
 */
void process_poll_run(struct process_poll *call, struct members *members, bool force);
/* The part of process_poll_run() that finds the processes that have exited or called exec. */
void process_poll_check_members(struct members *members);
