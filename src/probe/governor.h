/*
 * Keeps each process within its slowdown budget, by attaching and detaching uprobes and setting
 * sampling rates. It runs on its own threads, because a target that hits probes often stays slow
 * until the governor acts.
 */
#pragma once

#include "probe/allocators.h"
#include "probe/budget.h"
#include "probe/ring_reader.h"

struct governor;
struct governed;

#define EVENT_NOTICE 0xff

/*
 * Reports that an event source started, stopped or changed mode. It comes through the ring reader,
 * in order with the events that it affects. It is sent for uprobe sources and for SOURCE_MAPPINGS.
 */
struct notice {
	struct event event;
	u32 slot;
	/*
	 * The id of the current period of recording, which BPF puts in each new block's key; 0 if
	 * recording has stopped.
	 */
	u32 generation;
	bool windowed;
	bool without_extras;
	s32 error; /* the negative errno from attaching the probes, or 0 */
	u64 time_ns;
	/* How much of the job's own time the tracing window that just ended recorded. */
	u64 recorded_ns;
	double requests_per_s; /* the allocation rate by which that was measured, or 0 */
};

/*
 * With `stands_by`, the machine-wide hooks are attached only while some process is not on standby.
 */
struct governor *governor_open(struct kernel *kernel, struct ring_reader *ring_reader,
			       struct closer *closer, const struct overhead_limit *limit,
			       bool stands_by);
/* Call it after every process has been removed. */
void governor_close(struct governor *governor);

/* The initial conditions of a process's budget. */
struct admission {
	/*
	 * May be NULL. Uprobes that are limited to brief windows in the parent start that way in
	 * the child.
	 */
	const struct governed *parent;
	bool is_command; /* we are about to start it */
	bool is_resting;
	/*
	 * If its process tree is over budget, the tree's start time; else 0. The higher slowdown
	 * limit of the first minute then counts from that time.
	 */
	u64 tree_began_ns;
};

struct governed *governor_add(struct governor *governor, pid_t pid, struct process_state *state,
			      const struct admission *admission);
/*
 * Puts a process on standby ("resting"), where it keeps only its GPU driver probes, or wakes it. A
 * woken process starts with a new budget.
 */
void governor_set_resting(struct governor *governor, struct governed *process, bool is_resting);
/* Once this returns, the governor no longer touches the process's struct process_state. */
void governor_remove(struct governor *governor, struct governed *process);

/* Starts attaching the plan's probes of one event source, if the budget allows. */
void governor_add_plan(struct governor *governor, struct governed *process, struct plan *plan,
		       enum source source);
/*
 * Replaces a binary's probe plan in every process that uses it, and forgets their recorded blocks.
 * Returns once the old probes are removed.
 */
void governor_replace_plan(struct governor *governor, const struct plan *old, struct plan *plan);
/*
 * Sets the thread that the process's probes depend on, which must be alive. A change reattaches the
 * probes.
 */
void governor_set_thread(struct governor *governor, struct governed *process, pid_t thread);
/* Waits until no attachment is under way in the process. */
void governor_settle(struct governor *governor, struct governed *process);

/* Returns once every uprobe, and every hook that the budget can detach, is out of the kernel. */
void governor_suspend(struct governor *governor);
void governor_resume(struct governor *governor);

/*
 * Keeps the hooks on system calls attached while a command starts, whatever they cost other
 * processes.
 */
void governor_expect_command(struct governor *governor);

/* Says what the process's next tracing windows on GPU tensors must cover. */
void governor_aim(struct governor *governor, struct governed *process, const struct aim *aim);

/*
 * Makes every process sample at most one byte in 2^shift of its allocations, whatever its budget.
 */
void governor_set_least_shift(struct governor *governor, u8 shift);
/* The latest time at which page faults went unseen; or 0. */
u64 governor_fault_gap_ns(struct governor *governor);

/* The state of the hooks that serve every process. */
struct shared_costs {
	double limit_pct;     /* the highest slowdown limit of any process not on standby */
	double neighbour_pct; /* the slowdown on the CPU where these hooks cost the most */
	bool has_shed_faults; /* page faults have gone unseen while some process wanted them */
};

struct shared_costs governor_shared_costs(struct governor *governor);
double governor_overhead_pct(struct governor *governor, const struct governed *process);
