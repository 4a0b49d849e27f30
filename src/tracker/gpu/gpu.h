/*
 * One process's GPU memory: the driver's blocks, and an account for each device. The books know a
 * device by the process's own ordinal, and give it the machine's number only as they report.
 */
#pragma once

#include "tracker/allocations.h"

/* A larger size is garbage: no address space holds it. */
#define MAX_BLOCK_BYTES (1ULL << 47)

struct gpu_tracker;

/* It keeps POOL_GPU and POOL_PINNED of the ledger, and reads POOL_DEVICE_TENSORS. */
struct gpu_tracker *gpu_tracker_open(pid_t pid, struct allocations *allocations);
void gpu_tracker_close(struct gpu_tracker *gpu);

void gpu_tracker_call(struct gpu_tracker *gpu, const struct driver_fact *call, u64 return_ns);
/* Drops every record of the driver's. */
void gpu_tracker_forget(struct gpu_tracker *gpu);
/* Works out the accounts afresh. */
void gpu_tracker_read(struct gpu_tracker *gpu, const struct gpu_reading *reading, u64 now_ns);
void gpu_tracker_mark_traces(const struct gpu_tracker *gpu);

/* The tensor must be in the ledger. */
void gpu_tracker_add_tensor(struct gpu_tracker *gpu, const struct step_tensor_fact *fact);
void gpu_tracker_remove_tensor(struct gpu_tracker *gpu, u64 address);
/* From now on tensors go unseen. `is_whole` says that none has done so until now. */
void gpu_tracker_end_steps(struct gpu_tracker *gpu, bool is_whole, u64 now_ns);

struct step_knowledge {
	bool has_trace;   /* of a whole step, on some device */
	bool lacks_trace; /* some device has reached a peak that no trace has seen */
};

struct step_knowledge gpu_tracker_steps(const struct gpu_tracker *gpu);

/* Of struct gpu_block. */
const struct table *gpu_tracker_blocks(const struct gpu_tracker *gpu);
/*
 * Adds the accounts and peaks as of the last reading, and notes on what they cannot show. Numbers
 * the devices of the process's rows, which start at `first_row`. The watch began at `start_ns`.
 */
void gpu_tracker_describe(const struct gpu_tracker *gpu, u32 first_row, u64 start_ns,
			  struct snapshot *snapshot);
/* Fills in who held the device, and how much, as an allocation failed. Returns a new snapshot with
 * the peak at that instant, or NULL. */
struct snapshot *gpu_tracker_describe_failure(struct gpu_tracker *gpu,
					      const struct gpu_oom_fact *failure,
					      struct incident *incident);
