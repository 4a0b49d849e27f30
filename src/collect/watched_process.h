/* What it takes to watch one process, from its fork or exec to its next exec or its exit. */
#pragma once

#include "collect/gpu_window_plan.h"
#include "collect/watch_resources.h"
#include "probe/process_tree_budget.h"
#include "target/access.h"

/* What has gone wrong with the probes of one source. */
struct source_trouble {
	int error;           /* they could not be attached */
	bool without_extras; /* the optional ones were given up for the budget */
};

/* How far the mappings and the code that we know can be trusted. See space.c. */
struct space {
	bool has_gap;       /* calls have gone unseen since the mappings were last read */
	u64 read_ns;        /* when that was */
	u64 code_mapped_ns; /* when the oldest code that we have not read yet was mapped; or 0 */
	u64 code_checked_ns;
	s64 code_bytes;
};

/* What the next scan of its pages needs to know. See scans.c. */
struct scan_plan {
	u64 scanned_ns;
	bool changed;        /* an event has come since */
	bool needs_survey;   /* look at every mapping, and not only where faults were seen */
	bool was_on_standby; /* at some time since the last scan */
	s64 private_rss_bytes;
	u64 main_arena, arena_due_ns;
	GArray *trimmable, *untrimmable; /* NULL if the allocator cannot be walked */
};

struct watched {
	const struct resources *resources;
	const struct tracked_process *tracker;
	pid_t pid;
	bool oom_killed, holders_told;
	u32 missed_samples;
	struct proc_status status;
	struct proc_identity identity; /* as it arrived; read only if there are no probes */
	enum access access;            /* the same */
	double age_when_seen_s;
	char *cgroup;
	u64 cgroup_read_ns;

	struct tree_budget *tree; /* a g_rc_box, shared with its relatives */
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
	u64 aimed_windows;         /* how many windows on GPU tensors `aiming` has been told of */
	struct table module_names; /* struct torch_module */
	u64 naming_paid_ns;        /* when the time that those took will have been earned back */
};

/* With an array of struct watched *. */
#define for_each_watched(process, all) pointers_for_each(struct watched, process, all)

/* Where a process comes from. */
struct lineage {
	const struct watched
		*parent; /* the one that it was forked from, if it is still a copy of that */
	struct tree_budget *tree; /* NULL if it begins one */
	bool is_command;
	bool has_waited; /* its tree was in debt, so its first moments went unseen */
};

/* Enters it in the books. NULL if BPF has no room. */
struct watched *watched_open(const struct resources *resources, pid_t pid, u32 serial,
			     const struct lineage *lineage);
/* Takes its probes off. What it held stays in the books until it is closed. */
void watched_stop(struct watched *process, u64 now_ns);
void watched_close(struct watched *process);

/* What its probes and hooks have cost it in all. */
u64 watched_cost_ns(const struct watched *process);

/* Applies a fact about it to the books. */
static inline void watched_tell(const struct watched *process, struct fact fact)
{
	fact.serial = process->tracker->serial;
	tracker_apply(process->resources->tracker, &fact);
}

/* Tells the books what was last read of it, and what its probes cost now. */
void watched_tell_status(const struct watched *process);
/* Gives a stack to each of its traces that a report would show. */
void watched_name_traces(const struct watched *process);
/* The kernel has killed it for want of memory. */
void watched_tell_kill(struct watched *process, u64 time_ns);
struct gpu_watch *watched_gpu(struct watched *process);
/* Whether Python's multiprocessing started it. This reads the names of all its modules. */
bool watched_is_python_child(const struct watched *process);
/* Whether its allocator is one whose free blocks we cannot find. */
bool watched_heap_is_opaque(const struct watched *process);

/* NULL if the budget allowed no stack. */
static inline struct trace *watched_sampled_trace(const struct watched *process, u64 stack_id)
{
	return stack_id ? image_trace(process->image, stack_id) : NULL;
}
