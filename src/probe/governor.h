/*
 * Holds each process to its budget. It attaches and detaches uprobes and sets sampling rates, on
 * threads of its own, since a hot target stalls for as long as a decision is late.
 */
#pragma once

#include "probe/allocators.h"
#include "probe/budget.h"
#include "probe/drain.h"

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

/* `max_overhead_pct` is 0 for no limit. */
struct governor *governor_open(struct kernel *kernel, struct drain *drain, struct closer *closer,
			       double max_overhead_pct);
/* After every process has been removed. */
void governor_close(struct governor *governor);

/* A child starts out with whatever its parent, which may be NULL, has had to give up. */
struct governed *governor_add(struct governor *governor, pid_t pid, struct process_state *state,
			      const struct governed *parent, bool is_starting);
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
/* The latest time at which page faults went unseen, to keep some process within budget; or 0. */
u64 governor_fault_gap_ns(struct governor *governor);
double governor_overhead_pct(struct governor *governor, const struct governed *process);
