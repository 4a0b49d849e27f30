/*
 * Without BPF nothing reports a fork, an exec or an exit. A *roll call* finds them in /proc
 * instead, so a process that comes and goes between two of them is never seen.
 */
#pragma once

#include "collect/kill_counts.h"

struct process_poll {
	u64 due_ns;
	struct kill_counts kills;
};

/* Brings the members up to date, unless that was done a moment ago and `force` is false. */
void process_poll_run(struct process_poll *call, struct members *members, bool force);
/* The part of that which finds the members that have ended or become another program. */
void process_poll_check_members(struct members *members);
