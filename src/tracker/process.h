/* What the books hold of one process. Only tracker/ changes it; collect/ reads it to plan its work.
 */
#pragma once

#include "tracker/gpu/gpu.h"
#include "tracker/pages.h"
#include "tracker/steps/host.h"

struct tracker_options {
	u32 layers;
	u32 sample_rate;
	u64 min_size_bytes, max_size_bytes;
	bool has_no_probes;
	bool follows_cgroup;    /* so other processes can come after the last has gone */
	struct trace *no_trace; /* stands for a stack that was lost or never taken */
};

/* One source of events in one process. */
struct source_tracker {
	bool planned; /* the process has something to probe */
	bool windowed;
	u32 generation; /* of its blocks; 0 while none are recorded */
	u32 restarts;
	bool was_reattached; /* the last restart was not for the budget's sake */
	u64 mapped_ns;       /* when its library was loaded, if we saw that */
	u64 since_ns;        /* when its probes went live; 0 until then */
	u64 changed_ns;      /* when it last started or stopped, as with each window */
	GQueue windows;      /* what survived each recent one, oldest first */
	u64 timed_windows;   /* how many there have been that say something of a rate */
};

/* What some processes hold, as the account counts it. */
struct sums {
	s64 resident_bytes, file_bytes;
	s64 kind_bytes[MEMORY_KIND_COUNT];
};

/* Processes that may share anonymous pages, since a fork relates them. See account.c. */
struct family {
	struct sums counted; /* by its last scan */
	u64 scanned_ns;
	u64 settles_ns; /* when the kernel will have finished its last fork, exec or exit */
	s64 correction_bytes, next_correction_bytes;
};

/* What the last scan of a process's pages found. */
struct residence {
	bool known, walked_heap;
	bool needs_baseline; /* what the next scan finds is from before we came */
	bool joined_late;
	bool awaits_correction; /* its family has not been measured at rest since its baseline */
	struct memory_usage usage;
	struct page_tally tally;
	struct sums counted; /* its part of the family's */
	struct sums brought; /* what it had when it joined late; that goes when it goes */
	s64 first_heap_bytes;
};

struct tracked_process {
	pid_t pid;
	u32 serial, parent_serial;
	struct family *family;
	u64 born_ns; /* of the fork or exec, or 0 if it was there before us */
	u64 exited_ns;
	struct status_fact status; /* with its own `comm` and `cgroup` */

	struct allocations *allocations;
	struct mappings *mappings;
	struct pages *pages;     /* NULL without that layer */
	struct gpu_tracker *gpu; /* NULL until it needs them */
	u32 gpu_restarts;
	struct step_trace *host_steps; /* NULL until PyTorch makes a tensor on the host */
	bool sees_all_sizes;           /* no option leaves blocks out */
	struct source_tracker sources[SOURCE_COUNT];
	struct residence residence;
};

/* With an array of struct tracked_process * in order of arrival, so that parents come first. */
#define for_each_process(process, all) pointers_for_each(struct tracked_process, process, all)

/* `parent` is the one that it was forked from, or NULL. */
struct tracked_process *tracked_process_open(const struct tracker_options *options, pid_t pid,
					     u32 serial, const struct tracked_process *parent);
void tracked_process_close(struct tracked_process *process);
/* Puts the process in the family of its parent. */
void tracked_process_adopt(struct tracked_process *process, const struct tracked_process *parent);
/* Takes any fact about this process alone. */
void tracked_process_apply(struct tracked_process *process, const struct fact *fact);
/* From now on the tensors of that source go unseen. `is_whole` says that none has until now. */
void tracked_process_end_steps(struct tracked_process *process, enum source source, bool is_whole,
			       u64 now_ns);
/* Marks each trace that it needs, and gives back the room of stacks that hold nothing. */
void tracked_process_tidy(struct tracked_process *process);
