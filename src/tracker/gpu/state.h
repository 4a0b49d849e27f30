/*
 * The internal state of a process's GPU tracker, and the functions that its files share. Each file
 * calls only the files that are declared before it here.
 */
#pragma once

#include "model/device.h"
#include "tracker/gpu/gpu.h"

struct gpu_mapping {
	u64 start, end;
	u64 block; /* the block's key */
	u64 time_ns;
};

/*
 * PyTorch released a segment to the driver. PyTorch's totals show that only at its next allocation
 * or free.
 */
struct segment_release {
	u64 time_ns;
	s32 device;
	s64 bytes; /* or UNKNOWN */
};

/* The total of one device's stream-ordered blocks, which are allocated as often as tensors. */
struct stream_level {
	u64 key; /* derived from the device */
	s64 bytes;
	struct step_timing step_timing;
};

struct gpu_tracker {
	pid_t pid;
	struct allocations *allocations;
	struct table blocks;  /* struct gpu_block */
	struct table handles; /* of physical blocks */
	GTree *mappings;      /* struct gpu_mapping, by start */
	GArray *holes;        /* struct address_range: unmapped by code outside any framework */
	GArray *releases;     /* struct segment_release */
	struct table stream_levels;
	GArray *steps; /* struct device_steps (see peaks.c): the traced steps of each device */
	struct snapshot *reckoned; /* the accounts, peaks and notes from the last reading */
	GArray *devices;           /* struct device_reading, from the last reading */
};

/* async_memory_minimum.c: `sign` is 1 when a block is added to its device, and -1 when it is
 * removed. */
void gpu_streams_count(struct gpu_tracker *gpu, const struct gpu_block *block, int sign,
		       u64 time_ns);
/*
 * Fills in the driver memory that stays allocated between steps, and the step length if it is still
 * unknown.
 */
void gpu_streams_describe(struct gpu_tracker *gpu, struct gpu_account *account, u64 now_ns);
void gpu_streams_forget(struct gpu_tracker *gpu);

/* blocks.c */
void gpu_block_add(struct gpu_tracker *gpu, struct gpu_block block);
void gpu_block_remove(struct gpu_tracker *gpu, u64 key, u64 time_ns);
void gpu_block_move(struct gpu_tracker *gpu, struct gpu_block *block, s32 device);
/* Records a free of memory that was allocated before attach. */
void gpu_block_missed(struct gpu_tracker *gpu, enum framework caller, u64 time_ns);

/* virtual.c */
void gpu_virtual_open(struct gpu_tracker *gpu);
void gpu_virtual_forget(struct gpu_tracker *gpu);
void gpu_virtual_call(struct gpu_tracker *gpu, const struct driver_fact *call, u64 return_ns);

/* usage.c: sums over one device. */
struct device_usage {
	s32 device;
	s64 block_bytes, managed_bytes;
	s64 segment_bytes[FRAMEWORK_COUNT];
	s64 empty_segment_bytes; /* PyTorch's, with no tensor in them */
	s64 tensor_bytes;        /* since attach */
	s64 placed_tensor_bytes; /* the part of `tensor_bytes` that lies in known segments */
	bool has_tensors, tensors_sampled;
	bool has_expandable_segments;
	const struct cache_totals *totals; /* from PyTorch's hook, or NULL */
	enum framework polled;             /* the framework whose allocator is polled */
	s64 unmapped_bytes; /* what other code unmapped from the segments of the polled allocator */
};

/* Finds or adds the entry for a device. The result is valid until the next entry is added. */
struct device_usage *gpu_usage_of(GArray *usages, s32 device);
/*
 * Adds the driver's blocks and the tensors to `usages` (struct device_usage), in which PyTorch's
 * `totals` are already set. `pytorch_device` is the only device on which PyTorch has reported since
 * attach, or UNKNOWN.
 */
void gpu_measure_usage(struct gpu_tracker *gpu, const GArray *caches, GArray *usages,
		       s32 pytorch_device);
/* Finds a device in an array of struct device_reading. Returns NULL if it is absent. */
const struct device_reading *gpu_device_reading(const GArray *devices, s32 device);
/* The device's number in reports; see model/device.h. */
s32 gpu_device_number(const GArray *devices, s32 device);

/* peaks.c */
void gpu_peaks_open(struct gpu_tracker *gpu);
/*
 * Adds each device's peak to `gpu->reckoned`. A traced peak's `elapsed_s` is still an absolute
 * time, on the clock of `now_ns`.
 */
void gpu_peaks_describe(struct gpu_tracker *gpu, const struct gpu_reading *reading, u64 now_ns);
/*
 * A new snapshot with the peak at the instant of the failure; NULL if the framework gave no totals.
 */
struct snapshot *gpu_peaks_describe_failure(struct gpu_tracker *gpu,
					    const struct gpu_oom_fact *failure,
					    struct incident *incident);
