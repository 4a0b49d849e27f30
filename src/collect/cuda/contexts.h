/*
 * Tracks CUDA contexts. A thread's context decides which device it allocates on, and a context's
 * memory is freed when the context ends.
 */
#pragma once

#include "collect/cuda/devices.h"
#include "tracker/tracker.h"

/* Where the facts about one process go, and how its GPUs are numbered. */
struct cuda_link {
	struct tracker *tracker;
	const struct tracked_process *process;
	struct gpu_devices *devices;
};

static inline void cuda_tell(const struct cuda_link *link, struct driver_fact call, u64 return_ns)
{
	tracker_apply(link->tracker, &(struct fact){FACT_DRIVER, link->process->serial, return_ns,
						    .driver = &call});
}

struct gpu_contexts {
	struct cuda_link link;
	struct table known; /* by handle */
	/*
	 * Keyed by tid. Thread exits are not reported, so when `threads` is full it replaces
	 * `old_threads`, and entries that were not used in between are dropped.
	 */
	struct table threads, old_threads;
	u32 retains[MAX_DEVICES]; /* retain count of each primary context */
	/* The stack that created each device's first context; we hold a reference to it. */
	const struct stack *made_at[MAX_DEVICES];
	bool missed_some; /* there are contexts or retains that we did not see */
	bool unfollowed;
	bool dropped_blocks; /* blocks were dropped that may have been in a context that ended */
};

void gpu_contexts_open(struct gpu_contexts *contexts, struct cuda_link link);
void gpu_contexts_forget(struct gpu_contexts *contexts);
/* Records whether the hooks marked `switches_context` are attached. Initially they are. */
void gpu_contexts_follow(struct gpu_contexts *contexts, bool attached);
void gpu_contexts_call(struct gpu_contexts *contexts, const struct driver_call *call,
		       struct trace *trace);

/* The thread's context, or 0 if it is unknown. */
u64 gpu_context_of_thread(struct gpu_contexts *contexts, u32 tid);
s32 gpu_context_ordinal(const struct gpu_contexts *contexts, u64 context);
/* Tells the tracker the device of each block whose context has become known since it was made. */
void gpu_contexts_place_strays(struct gpu_contexts *contexts);
/*
 * Learns the device of each context that predates our attach, from a tensor that the tracker has
 * found in it.
 */
void gpu_contexts_locate(struct gpu_contexts *contexts);
