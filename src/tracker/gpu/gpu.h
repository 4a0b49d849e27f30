/*
 * Tracks one process's GPU memory: the driver's blocks, and an account for each device. The tracker
 * identifies a device by the process's own ordinal, and converts that to the machine's number only
 * when it reports.
 */
#pragma once

#include "tracker/allocations.h"

/* A larger size is garbage: no address space holds it. */
#define MAX_BLOCK_BYTES (1ULL << 47)

struct gpu_tracker;

/*
 * The GPU tracker maintains POOL_GPU and POOL_PINNED of the allocation table, and reads
 * POOL_DEVICE_TENSORS.
 */
struct gpu_tracker *gpu_tracker_open(pid_t pid, struct allocations *allocations);
void gpu_tracker_close(struct gpu_tracker *gpu);

void gpu_tracker_call(struct gpu_tracker *gpu, const struct driver_fact *call, u64 return_ns);
/* Drops all records of driver allocations. */
void gpu_tracker_forget(struct gpu_tracker *gpu);
/* Recomputes the process's totals on each GPU from a new reading. */
void gpu_tracker_read(struct gpu_tracker *gpu, const struct gpu_reading *reading, u64 now_ns);
void gpu_tracker_mark_traces(const struct gpu_tracker *gpu);

/* The tensor must already be in the allocation table. */
void gpu_tracker_add_tensor(struct gpu_tracker *gpu, const struct step_tensor_fact *fact);
void gpu_tracker_remove_tensor(struct gpu_tracker *gpu, u64 address);
/* Call when tensors stop being recorded. `is_whole` means that none was missed before now. */
void gpu_tracker_end_steps(struct gpu_tracker *gpu, bool is_whole, u64 now_ns);

struct step_knowledge {
	bool has_trace;   /* a whole step was traced on some device */
	bool lacks_trace; /* some device has reached a peak that no traced step has shown */
};

struct step_knowledge gpu_tracker_steps(const struct gpu_tracker *gpu);

/* Returns the table of struct gpu_block. */
const struct table *gpu_tracker_blocks(const struct gpu_tracker *gpu);
/*
 * Adds the accounts and peaks of the last reading, with notes on what they cannot show. Converts
 * ordinals to device numbers in the process's rows, which start at `first_row`. The watch began at
 * `start_ns`.
 */
void gpu_tracker_describe(const struct gpu_tracker *gpu, u32 first_row, u64 start_ns,
			  struct snapshot *snapshot);
/*
 * Fills `incident` with what held the device's memory, and how much, when an allocation failed.
 * Returns a new snapshot with the peak at that instant, or NULL.
 */
struct snapshot *gpu_tracker_describe_failure(struct gpu_tracker *gpu,
					      const struct gpu_oom_fact *failure,
					      struct incident *incident);
