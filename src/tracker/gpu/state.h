/* The inside of a process's GPU books. Each file here calls only those declared before it. */
#pragma once

#include "model/device.h"
#include "tracker/gpu/gpu.h"

struct gpu_mapping {
	u64 start, end;
	u64 block; /* the key */
	u64 time_ns;
};

/* PyTorch gave a segment back to the driver, which its own totals show only at its next event. */
struct segment_release {
	u64 time_ns;
	s32 device;
	s64 bytes; /* or UNKNOWN */
};

/* The stream-ordered blocks of one device, which come and go as fast as tensors do. */
struct stream_level {
	u64 key; /* from the device */
	s64 bytes;
	struct step_timing step_timing;
};

struct gpu_tracker {
	pid_t pid;
	struct allocations *allocations;
	struct table blocks;  /* struct gpu_block */
	struct table handles; /* of physical blocks */
	GTree *mappings;      /* struct gpu_mapping, by start */
	GArray *holes;        /* struct address_range: unmapped, and not by a framework */
	GArray *releases;     /* struct segment_release */
	struct table stream_levels;
	GArray *steps;             /* see peaks.c */
	struct snapshot *reckoned; /* the accounts, peaks and notes from the last reading */
	GArray *devices;           /* struct device_reading, from the same */
};

/* streams.c: `sign` is 1 as a block comes to its device, and -1 as it leaves. */
void gpu_streams_count(struct gpu_tracker *gpu, const struct gpu_block *block, int sign,
		       u64 time_ns);
/* Fills in the floor of the account's driver memory, and the step if no allocator has told it. */
void gpu_streams_describe(struct gpu_tracker *gpu, struct gpu_account *account, u64 now_ns);
void gpu_streams_forget(struct gpu_tracker *gpu);

/* blocks.c */
void gpu_block_add(struct gpu_tracker *gpu, struct gpu_block block);
void gpu_block_remove(struct gpu_tracker *gpu, u64 key, u64 time_ns);
void gpu_block_move(struct gpu_tracker *gpu, struct gpu_block *block, s32 device);
/* A free of memory from before attach. */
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
	s64 placed_tensor_bytes; /* those of them that lie in a segment that we know */
	bool has_tensors, tensors_sampled;
	bool has_expandable_segments;
	const struct cache_totals *totals; /* from PyTorch's hook, or NULL */
	enum framework polled;             /* whose allocator is read from outside */
	s64 unmapped_bytes;                /* of the segments that it lists */
};

/* Adds an entry if there is none. Valid until the next new entry. */
struct device_usage *gpu_usage_of(GArray *usages, s32 device);
/*
 * Adds the blocks and tensors to an array of struct device_usage that already has the totals.
 * `pytorch_device` is the only device on which PyTorch has reported since attach, or UNKNOWN.
 */
void gpu_measure_usage(struct gpu_tracker *gpu, const GArray *caches, GArray *usages,
		       s32 pytorch_device);
/* These two take an array of struct device_reading. NULL if the device is not among them. */
const struct device_reading *gpu_device_reading(const GArray *devices, s32 device);
/* What a report calls the device. */
s32 gpu_device_number(const GArray *devices, s32 device);

/* peaks.c */
void gpu_peaks_open(struct gpu_tracker *gpu);
/* Adds the peak on each device to `reckoned`. A trace's `elapsed_s` is by the clock of facts. */
void gpu_peaks_describe(struct gpu_tracker *gpu, const struct gpu_reading *reading, u64 now_ns);
/* A new snapshot with the peak at that instant; NULL if the framework gave no totals. */
struct snapshot *gpu_peaks_describe_failure(struct gpu_tracker *gpu,
					    const struct gpu_oom_fact *failure,
					    struct incident *incident);
