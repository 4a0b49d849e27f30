/*
 * All that is ever learnt of a target, as plain records. collect/ makes them, and tracker/ keeps
 * their sums. A fact and what it points to are valid only while it is being applied, but for
 * traces and the strings that say so.
 */
#pragma once

#include "model/frameworks.h"
#include "model/snapshot.h"
#include "model/step_timing.h"

/*
 * A stack as it was captured. Finding its names is slow, and most never need them, so `stack` is
 * NULL until collect/ is asked for it. One that is not marked `is_held` may be freed.
 */
struct trace {
	const struct stack *stack;
	bool is_held;
};

/* Takes NULL too. */
static inline void trace_mark(struct trace *trace)
{
	if (trace)
		trace->is_held = true;
}

/* What /proc and the probes say of a process just now. */
struct status_fact {
	const char *comm, *cgroup;
	const char *allocator, *python; /* these two outlive the books; either may be NULL */
	pid_t parent_pid;
	u32 threads;
	double age_when_seen_s; /* or UNKNOWN */
	s64 rss_bytes, private_rss_bytes, committed_bytes, code_bytes;
	u32 module_count;
	bool on_standby;
	s64 unscanned_bytes; /* on standby: what its counters have gained since its last scan */
	double overhead_pct;
	u32 sampled_sources; /* a bit for each source that records only some of its events */
	bool has_device_tensors;
};

/* The probes of a source have started or stopped, or a window has. */
struct source_fact {
	enum source source;
	u32 generation; /* of the blocks from now on; 0 if the source has stopped */
	bool windowed;
	u64 recorded_ns; /* of the job's own time, by a window that has just ended */
};

/* A block of the heap, or a tensor. A free has only the first three. */
struct block_fact {
	enum source source;
	u64 address;
	bool is_moving; /* it is freed by realloc(), and will be back */
	bool on_device;
	s32 device;
	u64 size_bytes;
	u32 interval_bytes; /* a smaller block was kept with a chance of size / interval; or 0 */
	struct trace *trace;
};

/* More about a tensor that has just been told of. See struct step_tensor_event. */
struct step_tensor_fact {
	u64 address;
	s64 total_bytes;    /* of all tensors on its GPU, with this one; else 0 */
	bool is_in_module;  /* a module's forward() made it */
	const char *module; /* its name, with * for each index, which outlives the books; or NULL */
	u64 block;          /* tells apart the repeated blocks that modules lie in; or 0 */
	bool on_host;
};

/* Addresses that /proc lists, or no longer lists, with no call having told of it. */
struct range_fact {
	u64 start, end;
	enum memory_kind kind;
	bool extends; /* the range below it has grown */
};

#define REGION_SLOTS (REGION_BYTES / CHUNK_BYTES)

struct page_state {
	u64 frame : 40; /* 0 if unknown */
	u64 sharers : 16;
	u64 is_there : 1, is_anonymous : 1, is_exclusive : 1;
	u64 is_freed : 1;     /* it lies in a free block of the allocator */
	u64 is_trimmable : 1; /* and malloc_trim() would give it back */
};

/* The sampled page of each chunk of a region. */
struct region_scan {
	u64 start;
	struct page_state pages[REGION_SLOTS];
};

struct process_scan {
	u32 serial;
	GArray *regions; /* struct region_scan: at least all that the books know */
	struct memory_usage usage;
	bool walked_heap;  /* the allocator's free blocks are known */
	bool missed_calls; /* mappings were read from /proc, though no fault went unseen */
};

/* One live allocation from a GPU's driver. */
struct gpu_block {
	u64 key; /* its address, or the handle of one that has none */
	u64 size_bytes;
	u64 time_ns;
	u64 context; /* the driver's name for what it was made in; 0 if unknown */
	struct trace *trace;
	s32 device;
	u32 interval_bytes; /* a smaller block had a chance of size / interval of a stack; or 0 */
	enum framework framework; /* whose segment it is */
	bool was_passed_over; /* it got no stack, and those that did stand for it in the ledger */
	bool stream_ordered;  /* from a pool of the driver's own, so as frequent as tensors */
	bool on_host;
	bool dies_with_context;
	bool managed;
	bool is_array;    /* it has no address, and its size is an estimate */
	bool is_physical; /* it has a handle, and addresses only where it is mapped */
	/* The books set these. */
	bool was_placed_by_tensor;
	u32 references; /* to a physical block: its handles and its mappings */
};

enum driver_act {
	ACT_ALLOCATE, /* `block` */
	ACT_FREE,     /* the block whose key is `address` */
	ACT_RETAIN,   /* `handle` now stands for the physical block that is mapped at `address` */
	ACT_RELEASE,  /* `handle` */
	ACT_MAP,      /* `handle`, for `size_bytes` at `address` */
	ACT_UNMAP,    /* `size_bytes` at `address` */
	ACT_PLACE,    /* the block at `address` has proved to be on `block.device` */
};

/* What a call into any vendor's driver did. The fact's time is that of its return. */
struct driver_fact {
	enum driver_act act;
	u64 entry_ns; /* calls overlap, so one undoes only what is older than this */
	u64 address, size_bytes, handle;
	enum framework caller;
	struct gpu_block block;
};

/* A framework's allocator on one device, read from outside. */
struct cache_reading {
	enum framework framework;
	s32 device;
	struct cache_counters counters;
	struct step_timing_summary step_timing;
	s64 piling_block_bytes;                              /* or 0 */
	const struct cache_listing *listing, *exact_listing; /* the latest of each, or NULL */
};

/* What the vendor's management library says of a device. Each size may be UNKNOWN. */
struct device_reading {
	s32 device; /* as in all facts, the process's own ordinal; from MAX_DEVICES up if none is
		       known */
	s32 number; /* what a report calls it: see model/device.h */
	bool lists_process;
	s64 process_bytes, total_bytes, used_bytes, reserved_bytes;
};

struct gpu_reading {
	const GArray *caches;  /* struct cache_reading */
	const GArray *devices; /* struct device_reading */
	const char *problem;   /* why `devices` is empty or lacks something; or NULL */
	/* By the process's own ordinal: what PyTorch's hook last said, and of which device. */
	const struct cache_totals *totals;
	const s32 *totals_device; /* UNKNOWN where those are absent or unsound */
	bool is_async;            /* PyTorch asks the driver for each tensor */
	bool asked_for_expandable_segments;
};

/* An allocation on a GPU has failed for good. The trace must have its stack. */
struct gpu_oom_fact {
	s32 device;
	u64 size_bytes; /* 0 if only the framework's counters told of it, a moment later */
	struct trace *trace;
	bool by_framework;
	const struct cache_totals *totals; /* NULL unless the framework gave them */
	const struct gpu_reading *reading;
};

/* Each names the member of the union that it uses, if any. */
enum fact_kind {
	/* About the whole watch. */
	FACT_ATTACHED,        /* all who were there have their probes; time counts from here */
	FACT_SAMPLED,         /* a snapshot was taken, so floors and highs start again */
	FACT_SCAN,            /* `scans`: struct process_scan of one family, eldest first */
	FACT_SCANS_SETTLED,   /* the events from during the last scans are in */
	FACT_BLOCKS_LOST,     /* each live block is about to be told again */
	FACT_BLOCKS_RESTORED, /* and now has been */

	/* About the process with that `serial`. */
	FACT_ARRIVED,       /* `arrival`; it may be told only once of each serial */
	FACT_FOUND_RUNNING, /* `arrival`: it has memory from before, and maybe a parent's pages */
	FACT_BORN,          /* it was forked, or began its program, at that time */
	FACT_FORKING,       /* for a while the kernel's figures for its family will not add up */
	FACT_EXITED,
	FACT_REMOVED, /* it is to be forgotten */
	FACT_STATUS,  /* `status` */

	FACT_SOURCE_PLANNED, /* `source`: it has code to probe, mapped at that time if not 0 */
	FACT_SOURCE_CHANGED, /* `source` */
	FACT_WINDOWS_STALE,  /* `source`: what survived the windows so far would now mislead */
	FACT_BLOCK,          /* `block` */
	FACT_BLOCK_FREED,    /* `block` */
	FACT_STEP_TENSOR,    /* `step_tensor`; the block's trace must have its stack */

	FACT_FAULT,      /* `fault` */
	FACT_MAPPING,    /* `mapping` */
	FACT_RANGE_GONE, /* `range` */
	FACT_RANGE_SEEN, /* `range` */
	FACT_SPACE_READ, /* `range`: all of /proc's list is in, and `end` is the break or 0 */

	FACT_DRIVER,      /* `driver` */
	FACT_DRIVER_LOST, /* calls went unseen, so any block may have been freed */
	FACT_GPU_READING, /* `gpu_reading` */

	/* The traces that hold the process's memory must have their stacks before these. */
	FACT_OOM_KILL, /* `own_bytes` */
	FACT_GPU_OOM,  /* `gpu_oom` */
};

struct fact {
	enum fact_kind kind;
	u32 serial; /* names one process, from its fork or exec to its next exec or its exit */
	u64 time_ns;
	union {
		struct {
			pid_t pid;
			u32 parent_serial; /* of the one that it was forked from, or 0 */
		} arrival;
		const struct status_fact *status;
		struct source_fact source;
		struct block_fact block;
		struct step_tensor_fact step_tensor;
		/* In these two, `trace` is NULL if the budget allowed no stack. */
		struct {
			const struct fault_event *event;
			struct trace *trace;
		} fault;
		struct {
			const struct mapping_event *event; /* never CALL_SHMAT, which has no size */
			struct trace *trace; /* with its stack, if the call makes a range */
		} mapping;
		struct range_fact range;
		s64 own_bytes; /* as in struct incident */
		const GArray *scans;
		const struct driver_fact *driver;
		const struct gpu_reading *gpu_reading;
		const struct gpu_oom_fact *gpu_oom;
	};
};
