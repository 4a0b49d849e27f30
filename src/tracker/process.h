/*
 * The tracker's state for one process. Only tracker/ changes it; collect/ reads it to plan its
 * work.
 */
#pragma once

#include "tracker/gpu/gpu.h"
#include "tracker/pages.h"
#include "tracker/steps/host_tensor_peak.h"

struct tracker_options {
	u32 layers;
	u32 sample_rate;
	u64 min_size_bytes, max_size_bytes;
	bool has_no_probes;
	bool follows_cgroup;    /* new processes can appear after the last one has exited */
	struct trace *no_trace; /* used in place of a stack that was lost or not captured */
};

/* The state of the probes for one type of event (enum source) in one process. */
struct source_tracker {
	bool planned; /* the process has something to probe */
	bool windowed;
	u32 generation; /* the id of this run of the probes; 0 while no blocks are recorded */
	u32 restarts;
	bool was_reattached; /* the last restart was not caused by the overhead limit */
	u64 mapped_ns;       /* when its library was loaded, if we saw that */
	u64 since_ns;        /* when its probes went live; 0 until then */
	u64 changed_ns;      /* when tracing last started or stopped, even for a brief period */
	GQueue windows;      /* the blocks that outlived each recent tracing window, oldest first */
	double requests_per_s; /* the job's usual rate of allocations; 0 if a clock times windows */
	u64 timed_windows;     /* the number of tracing windows so far that measured a rate */
};

/* The memory totals of one or more processes, as host_memory_totals.c counts them. */
struct sums {
	s64 resident_bytes, file_bytes;
	s64 kind_bytes[MEMORY_KIND_COUNT];
};

/* Processes that may share anonymous pages, since a fork relates them. See host_memory_totals.c. */
struct family {
	struct sums counted; /* the totals from its last scan */
	u64 scanned_ns;
	u64 settles_ns; /* when the kernel will have finished its last fork, exec or exit */
	s64 correction_bytes, next_correction_bytes;
};

/* What the last scan of a process's pages found. */
struct residence {
	bool known, walked_heap;
	bool needs_baseline; /* the next scan finds memory from before we began to watch it */
	bool joined_late;
	/*
	 * The Pss correction (see host_memory_totals.c) does not cover this process yet. That needs
	 * a scan during which no related process forks, execs or exits.
	 */
	bool awaits_correction;
	struct memory_usage usage;
	struct page_tally tally;
	struct sums counted; /* its part of the totals of its process tree */
	struct sums brought; /* what it already held when we first saw it; removed when it exits */
	s64 first_heap_bytes;
};

struct tracked_process {
	pid_t pid;
	u32 serial, parent_serial;
	struct family *family;
	u64 born_ns; /* time of the fork or exec, or 0 if it was already running */
	u64 exited_ns;
	struct status_fact status; /* owns its copies of `comm` and `cgroup` */

	struct allocations *allocations;
	struct mappings *mappings;
	struct pages *pages;     /* NULL without that layer */
	struct gpu_tracker *gpu; /* NULL until it is first needed */
	u32 gpu_restarts;
	struct step_trace *host_steps; /* NULL until PyTorch makes a tensor on the host */
	bool sees_all_sizes;           /* no option samples blocks or filters them by size */
	struct source_tracker sources[SOURCE_COUNT];
	struct residence residence;
};

/*
 * Loops over an array of struct tracked_process *. It is in order of arrival, so parents come
 * first.
 */
#define for_each_process(process, all) pointers_for_each(struct tracked_process, process, all)

/* `parent` is the one that it was forked from, or NULL. */
struct tracked_process *tracked_process_open(const struct tracker_options *options, pid_t pid,
					     u32 serial, const struct tracked_process *parent);
void tracked_process_close(struct tracked_process *process);
/* Puts the process in its parent's family: the processes that may share pages through fork. */
void tracked_process_adopt(struct tracked_process *process, const struct tracked_process *parent);
/* Applies any fact that concerns only this process. */
void tracked_process_apply(struct tracked_process *process, const struct fact *fact);
/*
 * Call when host or GPU tensors, as `source` says, stop being recorded. `is_whole` means that none
 * was missed before now.
 */
void tracked_process_end_steps(struct tracked_process *process, enum source source, bool is_whole,
			       u64 now_ns);
/* Marks the captured stacks that the process needs, and frees the per-stack sums that are empty. */
void tracked_process_evict_stacks(struct tracked_process *process);
