/* What the gpu_*.c files share. */
#pragma once

#include "probe/driver_table.h"
#include "runtime/pulse.h"
#include "target/nvml.h"
#include "track/gpu.h"

/* Results, from cuda.h. */
#define CUDA_OUT_OF_MEMORY 2
#define CUDA_CAPTURE_UNMATCHED 903
#define CUDA_CAPTURE_WRONG_THREAD 908

/* A larger size is garbage: no address space holds it. */
#define MAX_BLOCK_BYTES (1ULL << 47)

/* An ordinal is the process's own number for a GPU; a device is the machine's. */
struct place {
	bool on_host;
	s32 ordinal; /* or UNKNOWN */
};

/* A memory pool or an allocator, and where its memory is. */
struct placed {
	u64 handle;
	struct place place;
};

/* One live allocation. The ledger has it under the same key. */
struct gpu_block {
	u64 key; /* its address, or an array's handle, or a tagged handle from cuMemCreate */
	u64 size_bytes;
	u64 time_ns;
	u64 context; /* 0 if unknown */
	struct trace *trace;
	s32 device;
	u32 interval_bytes; /* a smaller block had a chance of size / interval of a stack; or 0 */
	enum framework framework; /* whose segment it is */
	bool was_passed_over; /* it got no stack, and those that did stand for it in the ledger */
	bool stream_ordered;
	bool on_host;
	bool dies_with_context;
	bool managed;
	bool is_array;
	bool is_physical;
	u32 references; /* to a physical block: its handles and its mappings */
};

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

struct gpu_contexts {
	struct table known; /* by handle */
	/* By tid. Threads end unseen, so those that are not used for a generation are dropped. */
	struct table threads, old_threads;
	u32 retains[MAX_DEVICES]; /* of each primary context */
	bool missed_some;         /* there are contexts or retains that we did not see */
	bool unfollowed;
};

struct gpu_devices {
	bool listed;
	u32 visible_count; /* 0 if unknown */
	s32 visible[MAX_DEVICES];
	s32 resolved[MAX_DEVICES]; /* by ordinal; UNKNOWN until it is first used */
	bool guessed;
};

struct gpu_caches {
	GArray *all; /* struct gpu_cache */
	u64 torch_symbol_address, search_due_ns;
	bool is_async;    /* PyTorch uses its cudaMallocAsync backend */
	bool may_be_copy; /* of the parent's allocator, made by a fork */
	u64 first_allocations[MAX_DEVICES];
	u32 misses; /* samples in a row at which a hook knew of an allocator that we could not read
		     */
};

/* The stream-ordered blocks of one device, which come and go as fast as tensors do. */
struct stream_level {
	u64 key; /* from the device */
	s64 bytes;
	struct pulse pulse;
};

struct address_range {
	u64 start, end;
};

struct gpus {
	struct nvml *nvml;
	struct meter *meter;
};

struct gpu_tracker {
	struct gpus *gpus;
	struct ledger *ledger;
	pid_t pid, host_pid;
	struct table blocks;        /* struct gpu_block */
	struct table handles;       /* of physical blocks */
	GTree *mappings;            /* struct gpu_mapping, by start */
	struct table pools;         /* struct placed */
	struct table captures;      /* streams that are being captured into a graph */
	struct table bfc_instances; /* struct placed */
	GArray *releases;           /* struct segment_release */
	struct table stream_levels;
	GArray *holes; /* struct address_range: unmapped, and not by a framework */
	struct gpu_caches caches;
	struct gpu_contexts contexts;
	struct gpu_devices devices;
	const struct trace *refused_by_driver; /* from gpu_tracker_is_oom() until its report */
	bool uses_cuda;
	bool asked_for_expandable_segments;
	/* What the notes tell. */
	bool saw_graph_memory, dropped_on_teardown, unnamed_bfc;
};

static inline void gpu_table_drop(struct table *table, u64 key)
{
	void *entry = table_find(table, key);

	if (entry)
		table_remove(table, entry);
}

/* gpu.c: takes `key`, `size_bytes`, `trace` and the flags from `draft`, and fills in the rest. */
void gpu_block_add(struct gpu_tracker *tracker, const struct driver_call *call, struct place place,
		   struct gpu_block draft);
void gpu_block_remove(struct gpu_tracker *tracker, u64 key, u64 time_ns);
void gpu_block_move(struct gpu_tracker *tracker, struct gpu_block *block, s32 device);
/* A free of memory from before attach. */
void gpu_block_missed(struct gpu_tracker *tracker, const struct driver_call *call,
		      struct trace *trace);
enum framework gpu_framework_of(struct trace *trace);
/* Whether a native function's name matches the glob. This symbolises the trace. */
bool gpu_trace_calls(struct trace *trace, const char *pattern);

/* gpu_streams.c: `sign` is 1 as a block comes to its device, and -1 as it leaves. */
void gpu_streams_count(struct gpu_tracker *tracker, const struct gpu_block *block, int sign,
		       u64 time_ns);
/* Fills in the floor of the account's driver memory, and the step if no allocator has told it. */
void gpu_streams_describe(struct gpu_tracker *tracker, struct gpu_account *account);
void gpu_streams_forget(struct gpu_tracker *tracker);

/* gpu_caches.c */
void gpu_caches_open(struct gpu_caches *caches, pid_t pid);
void gpu_caches_close(struct gpu_caches *caches);
/* Looks for allocators that are new, reads them all, and notes those that cannot be read. */
void gpu_caches_read(struct gpu_tracker *tracker, const struct cache_totals totals[MAX_DEVICES],
		     struct snapshot *snapshot);

/* gpu_calls.c: what a call asks for, whether or not it got it. */
struct gpu_request {
	struct gpu_block block;
	struct place place;
	bool captured;
};

/* False if the call does not allocate. */
bool gpu_read_request(struct gpu_tracker *tracker, const struct driver_call *call,
		      struct gpu_request *request);

/* gpu_arrays.c: an estimate, which leaves out the driver's padding. */
u64 gpu_array_bytes(const struct driver_call *call);

/* gpu_virtual.c */
void gpu_virtual_open(struct gpu_tracker *tracker);
void gpu_virtual_forget(struct gpu_tracker *tracker);
void gpu_virtual_create(struct gpu_tracker *tracker, const struct driver_call *call,
			struct gpu_request *request);
void gpu_virtual_call(struct gpu_tracker *tracker, const struct driver_call *call,
		      struct trace *trace);

/* gpu_contexts.c */
void gpu_contexts_open(struct gpu_contexts *contexts);
void gpu_contexts_forget(struct gpu_contexts *contexts);
void gpu_contexts_call(struct gpu_tracker *tracker, const struct driver_call *call,
		       struct trace *trace);
/* The thread's context, or 0 if it is unknown. */
u64 gpu_context_of_thread(struct gpu_contexts *contexts, u32 tid);
s32 gpu_context_ordinal(const struct gpu_contexts *contexts, u64 context);
/* A framework has a tensor on `device` in that context, which is from before attach. */
void gpu_context_locate(struct gpu_tracker *tracker, u64 context, s32 device);

/* gpu_devices.c */
void gpu_devices_open(struct gpu_devices *devices);
/* Takes UNKNOWN too, and then answers only if the process has just one device. */
s32 gpu_device_of(struct gpu_tracker *tracker, s32 ordinal);
/* The next of NVML's records about the process after `use`, which is NULL at first. */
const struct nvml_use *gpu_next_use(const struct gpu_tracker *tracker,
				    const struct nvml_reading *reading, const struct nvml_use *use);

static inline const struct nvml_unit *gpu_unit_of(const struct nvml_reading *reading,
						  const struct nvml_use *use)
{
	return &g_array_index(reading->units, struct nvml_unit, use->unit);
}

/* gpu_segments.c: sums over one device. */
struct device_usage {
	s32 device;
	s64 block_bytes, managed_bytes;
	s64 segment_bytes[FRAMEWORK_BFC + 1];
	s64 empty_segment_bytes; /* PyTorch's, with no tensor in them */
	s64 tensor_bytes;        /* since attach */
	s64 placed_tensor_bytes; /* those of them that lie in a segment that we know */
	bool has_tensors, tensors_sampled;
	bool has_expandable_segments;
	const struct cache_totals *totals; /* from PyTorch's hook, or NULL */
	enum framework gauged;             /* whose allocator is read from outside */
	s64 unmapped_bytes;                /* of the segments that it lists */
};

/* Adds an entry if there is none. Valid until the next new entry. */
struct device_usage *gpu_usage_of(GArray *usages, s32 device);
/*
 * Adds the blocks and tensors to an array of struct device_usage that already has the totals.
 * `pytorch_device` is the only device on which PyTorch has reported since attach, or UNKNOWN.
 */
void gpu_measure_usage(struct gpu_tracker *tracker, GArray *usages, s32 pytorch_device);
