/* CUDA's contexts: they tell which device a thread allocates on, and free their memory as they end.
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
	/* By tid. Threads end unseen, so those that are not used for a generation are dropped. */
	struct table threads, old_threads;
	u32 retains[MAX_DEVICES];                 /* of each primary context */
	const struct stack *made_at[MAX_DEVICES]; /* held: that of the first context on each */
	bool missed_some; /* there are contexts or retains that we did not see */
	bool unfollowed;
	bool dropped_blocks; /* which may or may not have been in a context that ended */
};

void gpu_contexts_open(struct gpu_contexts *contexts, struct cuda_link link);
void gpu_contexts_forget(struct gpu_contexts *contexts);
/* Says whether the hooks marked `switches_context` are attached. At first they are. */
void gpu_contexts_follow(struct gpu_contexts *contexts, bool attached);
void gpu_contexts_call(struct gpu_contexts *contexts, const struct driver_call *call,
		       struct trace *trace);

/* The thread's context, or 0 if it is unknown. */
u64 gpu_context_of_thread(struct gpu_contexts *contexts, u32 tid);
s32 gpu_context_ordinal(const struct gpu_contexts *contexts, u64 context);
/* Tells the books the device of each block whose context has become known since it was made. */
void gpu_contexts_place_strays(struct gpu_contexts *contexts);
/* Learns the device of each context from before attach in which the books have found a tensor. */
void gpu_contexts_locate(struct gpu_contexts *contexts);
