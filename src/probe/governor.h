/*
 * Holds each process to its budget. It attaches and detaches uprobes and sets sampling rates, on
 * threads of its own, since a hot target stalls for as long as a decision is late.
 */
#pragma once

#include "probe/allocators.h"
#include "probe/budget.h"
#include "probe/ring_reader.h"

struct governor;
struct governed;

#define EVENT_NOTICE 0xff

/*
 * Comes through the drain, in order with the events that it is about. It is for a source of
 * uprobes, or for SOURCE_MAPPINGS.
 */
struct notice {
	struct event event;
	u32 slot;
	u32 generation; /* of the blocks from now on; 0 if the source has stopped */
	bool windowed;
	bool without_extras;
	s32 error; /* why its probes could not be attached, or 0 */
	u64 time_ns;
	u64 recorded_ns; /* of the job's own time, by a window that has just ended */
};

/* With `stands_by`, the machine-wide hooks are attached only while some process does not rest. */
struct governor *governor_open(struct kernel *kernel, struct ring_reader *ring_reader,
			       struct closer *closer, const struct overhead_limit *limit,
			       bool stands_by);
/* After every process has been removed. */
void governor_close(struct governor *governor);

/* How a process comes under the budget. */
struct admission {
	const struct governed *parent; /* or NULL. A child starts without what that has given up */
	bool is_command;               /* we are about to start it */
	bool is_resting;
	u64 tree_began_ns; /* if its tree is in debt, it has no first minute of its own; else 0 */
};

struct governed *governor_add(struct governor *governor, pid_t pid, struct process_state *state,
			      const struct admission *admission);
/* A process that rests has only its driver's probes. One that stops resting starts a new budget. */
void governor_set_resting(struct governor *governor, struct governed *process, bool is_resting);
/* The state is not touched once this returns. */
void governor_remove(struct governor *governor, struct governed *process);

/* Starts attaching the plan's probes of that source, if the budget allows. */
void governor_add_plan(struct governor *governor, struct governed *process, struct plan *plan,
		       enum source source);
/* In every process, whose blocks then start afresh. Returns once the old probes are out. */
void governor_replace_plan(struct governor *governor, const struct plan *old, struct plan *plan);
/* The thread that its probes depend on, which must be alive. A change attaches them afresh. */
void governor_set_thread(struct governor *governor, struct governed *process, pid_t thread);
/* Waits until no attachment is under way in the process. */
void governor_settle(struct governor *governor, struct governed *process);

/* Returns once every uprobe, and every hook that the budget can detach, is out of the kernel. */
void governor_suspend(struct governor *governor);
void governor_resume(struct governor *governor);

/* Keeps the hooks on system calls in place for a command's start, whatever others pay. */
void governor_expect_command(struct governor *governor);

/* Says what the process's next windows on GPU tensors must cover. */
void governor_aim(struct governor *governor, struct governed *process, const struct aim *aim);

/* Whatever the budget, sample blocks at least this thinly. */
void governor_set_least_shift(struct governor *governor, u8 shift);
/* The latest time at which page faults went unseen; or 0. */
u64 governor_fault_gap_ns(struct governor *governor);

/* The state of the hooks that serve every process. */
struct shared_costs {
	double limit_pct;     /* the widest of any process that does not rest */
	double neighbour_pct; /* the slowdown of whoever runs on the CPU that pays most for them */
	bool has_shed_faults; /* page faults have gone unseen while some process wanted them */
};

struct shared_costs governor_shared_costs(struct governor *governor);
double governor_overhead_pct(struct governor *governor, const struct governed *process);
