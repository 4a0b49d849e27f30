/* The state of one watched process, from its fork or exec to its next exec or its exit. */
#pragma once

#include "collect/gpu_tracing_schedule.h"
#include "collect/shared_resources.h"
#include "probe/process_tree_budget.h"
#include "target/access.h"

/* What has gone wrong with the probes of one event source, such as the heap. */
struct source_trouble {
	int error;           /* they could not be attached */
	bool without_extras; /* the optional probes were detached to stay within the budget */
};

/* How current our copy of the process's mappings and code is. See address_space.c. */
struct space {
	bool has_gap;       /* mapping calls were missed since /proc was last read */
	u64 read_ns;        /* when the mappings were last read */
	u64 code_mapped_ns; /* when the oldest code that we have not read yet was mapped; or 0 */
	u64 code_checked_ns;
	s64 code_bytes;
};

/* What the next scan of its pages needs to know. See page_scan_schedule.c. */
struct scan_plan {
	u64 scanned_ns;
	bool changed;        /* an event has arrived since the last scan */
	bool needs_survey;   /* look at every mapping, and not only where faults were seen */
	bool was_on_standby; /* at some time since the last scan */
	s64 private_rss_bytes;
	u64 main_arena, arena_due_ns;
	/*
	 * The heap's free ranges that malloc_trim() can and cannot release. NULL if the allocator
	 * cannot be walked.
	 */
	GArray *trimmable, *untrimmable;
};

struct watched {
	const struct resources *resources;
	const struct tracked_process *tracker;
	pid_t pid;
	bool oom_killed, holders_told;
	u32 missed_samples;
	struct proc_status status;
	struct proc_identity identity; /* read when watching starts, if there are no probes */
	enum access access;            /* also checked only if there are no probes */
	double age_when_seen_s;
	char *cgroup;
	u64 cgroup_read_ns;

	struct tree_budget *tree; /* a g_rc_box, shared with the rest of its process tree */
	bool on_standby;
	struct proc_sizes sizes; /* open while it is on standby */

	struct process_state *state;
	struct governed *governed; /* NULL once it has exited, and if there are no probes */
	struct image *image;
	struct source_trouble troubles[SOURCE_COUNT];
	struct space space;
	struct scan_plan scan;
	struct gpu_watch *gpu; /* NULL until it needs one */
	struct window_plan window_plan;
	u64 aimed_windows;         /* how many GPU tracing windows `window_plan` has seen */
	struct table module_names; /* struct torch_module */
	/* When the CPU time spent naming modules is back within its rate limit. */
	u64 naming_paid_ns;
};

/* Iterates over `all`, a GPtrArray of struct watched. */
#define for_each_watched(process, all) pointers_for_each(struct watched, process, all)

/* Where a process comes from. */
struct lineage {
	const struct watched *parent; /* the process that it is a copy of; NULL after an exec */
	struct tree_budget *tree;     /* NULL if it is the root of a new process tree */
	bool is_command;
	bool has_waited; /* it was deferred or found by polling, so its start was not traced */
};

/* Starts to watch a process, and adds it to the tracker. Returns NULL if BPF has no room. */
struct watched *watched_open(const struct resources *resources, pid_t pid, u32 serial,
			     const struct lineage *lineage);
/* Detaches the process's probes. Its memory stays in the tracker until watched_close(). */
void watched_stop(struct watched *process, u64 now_ns);
void watched_close(struct watched *process);

/* The total time that probes and hooks have cost the process. */
u64 watched_cost_ns(const struct watched *process);

/* Applies a fact about the process to the tracker. */
static inline void watched_tell(const struct watched *process, struct fact fact)
{
	fact.serial = process->tracker->serial;
	tracker_apply(process->resources->tracker, &fact);
}

/* Gives the tracker the process's last status reading and the current cost of its probes. */
void watched_tell_status(const struct watched *process);
/* Symbolises each of the process's captured stacks that a report would show. */
void watched_name_traces(const struct watched *process);
/* Tells the tracker that the OOM killer has killed the process. */
void watched_tell_kill(struct watched *process, u64 time_ns);
struct gpu_watch *watched_gpu(struct watched *process);
/* Whether Python's multiprocessing started it. This reads the names of all its modules. */
bool watched_is_python_child(const struct watched *process);
/* Whether its allocator is one whose free blocks we cannot find. */
bool watched_heap_is_opaque(const struct watched *process);

/*
 * Returns an event's captured stack, or NULL if that was skipped to stay within the slowdown
 * budget.
 */
static inline struct trace *watched_sampled_trace(const struct watched *process, u64 stack_id)
{
	return stack_id ? image_trace(process->image, stack_id) : NULL;
}
