/*
 * A *fact* is a plain record of something observed about a watched process. collect/ creates facts,
 * and tracker/ applies them to its totals. A fact and the data it points to are valid only while it
 * is being applied, except for traces and for strings whose comments say otherwise.
 */
#pragma once

#include "model/frameworks.h"
#include "model/snapshot.h"
#include "model/step_timing.h"

/*
 * A captured stack. Symbolising is slow and most traces never need it, so `stack` is NULL until
 * collect/ is asked to symbolise the trace. A trace that is not marked `is_held` may be freed.
 */
struct trace {
	const struct stack *stack;
	bool is_held;
};

/* Marks a captured stack as in use. Accepts NULL. */
static inline void trace_mark(struct trace *trace)
{
	if (trace)
		trace->is_held = true;
}

/* The current status of a process, from /proc and the probes. */
struct status_fact {
	const char *comm, *cgroup;
	const char *allocator, *python; /* both outlive the tracker; either may be NULL */
	pid_t parent_pid;
	u32 threads;
	double age_when_seen_s; /* or UNKNOWN */
	s64 rss_bytes, private_rss_bytes, committed_bytes, code_bytes;
	u32 module_count;
	bool on_standby;
	s64 unscanned_bytes; /* while it has no probes: its growth since the last page scan */
	double overhead_pct;
	u32 sampled_sources; /* a bit for each type of event (enum source) that is being sampled */
	bool has_device_tensors;
};

/*
 * The probes for one type of event (`source`) have started or stopped, or a brief period of tracing
 * (a window) has started or ended.
 */
struct source_fact {
	enum source source;
	/* Identifies this run of the probes, and tags its blocks; 0 if they have stopped. */
	u32 generation;
	bool windowed;
	/* For how much of the job's run time the ended tracing period recorded new blocks. */
	u64 recorded_ns;
	/* The allocation rate that turns allocations into that run time; 0 if a clock timed it. */
	double requests_per_s;
};

/* A heap block or a tensor. A free sets only the first three members. */
struct block_fact {
	enum source source;
	u64 address;
	bool is_moving; /* freed by realloc(), so a new block will replace it */
	bool on_device;
	s32 device;
	u64 size_bytes;
	/*
	 * The sampling interval, or 0; a smaller block was recorded with probability size /
	 * interval.
	 */
	u32 interval_bytes;
	struct trace *trace;
};

/* More detail on the tensor of the preceding FACT_BLOCK. See struct step_tensor_event. */
struct step_tensor_fact {
	u64 address;
	s64 total_bytes;   /* of all tensors on its GPU, including this one; else 0 */
	bool is_in_module; /* a module's forward() made it */
	/* The module's name, with * for each index, or NULL; it outlives the tracker. */
	const char *module;
	u64 block; /* identifies the repeated model block that contains the module; or 0 */
	bool on_host;
};

/* An address range that appeared in or vanished from /proc, although we saw no call for it. */
struct range_fact {
	u64 start, end;
	enum memory_kind kind;
	bool extends; /* it extends the range just below it */
};

#define REGION_SLOTS (REGION_BYTES / CHUNK_BYTES)

struct page_state {
	u64 frame : 40; /* the page frame number; 0 if unknown */
	u64 sharers : 16;
	u64 is_there : 1, is_anonymous : 1, is_exclusive : 1;
	u64 is_freed : 1;     /* it lies in a free block of the allocator */
	u64 is_trimmable : 1; /* it is free, and malloc_trim() would release it */
};

/* A 2 MiB region of address space: the state of the sampled page in each 64 KiB chunk. */
struct region_scan {
	u64 start;
	struct page_state pages[REGION_SLOTS];
};

struct process_scan {
	u32 serial;
	GArray *regions; /* struct region_scan: at least every region that the tracker knows */
	struct memory_usage usage;
	bool walked_heap; /* the allocator's free blocks are known */
	/* Mapping calls were missed, so mappings come from /proc. All faults were seen. */
	bool missed_calls;
};

/* One live allocation from a GPU's driver. */
struct gpu_block {
	u64 key; /* its address, or the handle of one that has none */
	u64 size_bytes;
	u64 time_ns;
	u64 context; /* the driver context that it was allocated in; 0 if unknown */
	struct trace *trace;
	s32 device;
	/*
	 * The sampling interval, or 0; a smaller block got a stack with probability size /
	 * interval.
	 */
	u32 interval_bytes;
	enum framework framework; /* the framework whose caching allocator owns it, if any */
	/* It was not sampled; the sampled blocks represent it in the per-stack sums. */
	bool was_passed_over;
	/* From the driver's stream-ordered pool, so allocated as often as tensors. */
	bool stream_ordered;
	bool on_host;
	bool dies_with_context;
	bool managed;
	bool is_array;    /* it has no address, and its size is an estimate */
	bool is_physical; /* it has a handle, and addresses only where it is mapped */
	/* The tracker sets the members below. */
	bool was_placed_by_tensor;
	u32 references; /* to a physical block: the number of its handles and mappings */
};

enum driver_act {
	ACT_ALLOCATE, /* `block` */
	ACT_FREE,     /* the block whose key is `address` */
	ACT_RETAIN,   /* `handle` now refers to the physical block that is mapped at `address` */
	ACT_RELEASE,  /* `handle` */
	ACT_MAP,      /* `handle`, for `size_bytes` at `address` */
	ACT_UNMAP,    /* `size_bytes` at `address` */
	ACT_PLACE,    /* the block at `address` turned out to be on `block.device` */
};

/* The effect of one call into a GPU driver of any vendor. The fact's time is the return time. */
struct driver_fact {
	enum driver_act act;
	/* When the call began. Calls can overlap, so a call frees only blocks older than this. */
	u64 entry_ns;
	u64 address, size_bytes, handle;
	enum framework caller;
	struct gpu_block block;
};

/* The state of a framework's allocator on one device, read from the process's memory. */
struct cache_reading {
	enum framework framework;
	s32 device;
	struct cache_counters counters;
	struct step_timing_summary step_timing;
	/* While memory grows from step to step: the block size that gains most bytes; else 0. */
	s64 piling_block_bytes;
	/* The latest list of blocks, and the latest exact list; either may be NULL. */
	const struct cache_listing *listing, *exact_listing;
};

/* A device as the vendor's management library (NVML) reports it. Each size may be UNKNOWN. */
struct device_reading {
	/* The process's own ordinal, as in all facts; MAX_DEVICES or more if none is known. */
	s32 device;
	s32 number; /* the device's number in reports; see model/device.h */
	bool lists_process;
	s64 process_bytes, total_bytes, used_bytes, reserved_bytes;
	bool shares_host_memory;
};

struct gpu_reading {
	const GArray *caches;  /* struct cache_reading */
	const GArray *devices; /* struct device_reading */
	const char *problem;   /* why `devices` is empty or lacks something; or NULL */
	/*
	 * Indexed by the process's own ordinal: the last totals from PyTorch's hook, and their
	 * device.
	 */
	const struct cache_totals *totals;
	const s32 *totals_device; /* UNKNOWN where the totals are absent or invalid */
	bool is_async;            /* PyTorch asks the driver for each tensor */
	bool asked_for_expandable_segments;
};

/* A GPU allocation has failed and will not be retried. Its stack must be symbolised. */
struct gpu_oom_fact {
	s32 device;
	u64 size_bytes; /* 0 if the failure was noticed later, from the framework's counters */
	struct trace *trace;
	bool by_framework;
	const struct cache_totals *totals; /* NULL unless the framework gave them */
	const struct gpu_reading *reading;
};

/* The comment on each kind names the member of the union in struct fact that it uses, if any. */
enum fact_kind {
	/* Facts that are not about one process. */
	FACT_ATTACHED, /* all initial processes have their probes; elapsed time starts here */
	FACT_SAMPLED,  /* a snapshot was taken, so minima and maxima are reset */
	/* `scans`: a struct process_scan for each process related by fork, oldest first. */
	FACT_SCAN,
	/* All events that occurred during the last page scans have been applied. */
	FACT_SCANS_SETTLED,
	FACT_BLOCKS_LOST,     /* every live block is about to be reported again */
	FACT_BLOCKS_RESTORED, /* every live block has been reported again */

	/* Facts about the process identified by `serial`. */
	FACT_ARRIVED, /* `arrival`; allowed only once for each serial */
	/* `arrival`: the process has memory from before attach, and may share a parent's pages. */
	FACT_FOUND_RUNNING,
	FACT_BORN,    /* it was forked, or called exec, at the fact's time */
	FACT_FORKING, /* the kernel's totals for related processes will briefly disagree */
	FACT_EXITED,
	FACT_REMOVED, /* the tracker must delete it */
	FACT_STATUS,  /* `status` */

	/*
	 * `source`: the process has code to probe for that type of event, such as malloc() for the
	 * heap. A non-zero fact time is when that code was mapped.
	 */
	FACT_SOURCE_PLANNED,
	FACT_SOURCE_CHANGED, /* `source` */
	/* `source`: drop what earlier brief tracing periods found for that type of event. */
	FACT_WINDOWS_STALE,
	/* `source`: its `requests_per_s` is now the job's usual rate of allocations, or 0. */
	FACT_SOURCE_PACE,
	FACT_BLOCK,       /* `block` */
	FACT_BLOCK_FREED, /* `block` */
	FACT_STEP_TENSOR, /* `step_tensor`; the block's stack must be symbolised */

	FACT_FAULT,      /* `fault` */
	FACT_MAPPING,    /* `mapping` */
	FACT_RANGE_GONE, /* `range` */
	FACT_RANGE_SEEN, /* `range` */
	/* `range`: all of /proc's mappings have been reported; `end` is the program break or 0. */
	FACT_SPACE_READ,

	FACT_DRIVER,      /* `driver` */
	FACT_DRIVER_LOST, /* driver calls were missed, so any block may have been freed */
	FACT_GPU_READING, /* `gpu_reading` */

	/* The stacks that hold the process's memory must be symbolised before these two facts. */
	FACT_OOM_KILL, /* `own_bytes` */
	FACT_GPU_OOM,  /* `gpu_oom` */
};

struct fact {
	enum fact_kind kind;
	u32 serial; /* identifies one process, from its fork or exec to its next exec or its exit */
	u64 time_ns;
	union {
		struct {
			pid_t pid;
			u32 parent_serial; /* of the process that it was forked from, or 0 */
		} arrival;
		const struct status_fact *status;
		struct source_fact source;
		struct block_fact block;
		struct step_tensor_fact step_tensor;
		/*
		 * In the next two structs, `trace` is NULL if the overhead limit allowed no stack
		 * capture.
		 */
		struct {
			const struct fault_event *event;
			struct trace *trace;
		} fault;
		struct {
			const struct mapping_event *event; /* never CALL_SHMAT, which has no size */
			struct trace *trace; /* symbolised if the call creates a range */
		} mapping;
		struct range_fact range;
		s64 own_bytes; /* as in struct incident */
		const GArray *scans;
		const struct driver_fact *driver;
		const struct gpu_reading *gpu_reading;
		const struct gpu_oom_fact *gpu_oom;
	};
};
