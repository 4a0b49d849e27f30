/* The inside of a tracker, shared by the files that each do one of its jobs. */
#pragma once

#include "probe/governor.h"
#include "target/cgroups.h"
#include "track/aiming.h"
#include "track/gpu.h"
#include "track/image.h"
#include "track/pages.h"
#include "track/tracker.h"

/* What we know of one source in one process. */
struct source_status {
	bool planned; /* the process has something to probe */
	bool windowed, without_extras;
	u32 generation; /* of its blocks; 0 while none are recorded */
	u32 restarts;
	u64 since_ns; /* when its probes went live; 0 until then */
	int error;
	GQueue windows;      /* what survived each recent one, oldest first */
	bool has_new_window; /* since the last sample */
};

/* How far the mappings and the code that we know can be trusted. */
struct space {
	bool has_gap;  /* calls have gone unseen since the mappings were last read */
	u64 window_ns; /* when the open window began */
	u64 code_checked_ns;
	s64 code_bytes;
};

/* What the last look at a process's pages found. */
struct residence {
	bool known;
	bool needs_baseline, needs_survey;
	struct proc_usage usage;
	struct page_tally tally;
	u64 scanned_ns;
	bool changed; /* an event has come since */
	s64 private_rss_bytes, first_heap_bytes;
	u64 main_arena, arena_due_ns;
	GArray *trimmable, *untrimmable; /* NULL if the allocator cannot be walked */
};

/* One process, from its fork or exec to its next exec or its exit. */
struct tracked {
	pid_t pid;
	u32 serial, parent_serial;
	u32 family;  /* processes that may share anonymous pages have the same one */
	u64 born_ns; /* of the fork or exec, or 0 if it was there before us */
	u64 exited_ns;
	bool oom_killed, holders_told, was_held;
	u32 missed_samples;
	struct proc_status status;
	char *cgroup;
	u64 cgroup_read_ns;
	double overhead_pct;

	struct process_state *state;
	struct governed *governed; /* NULL once it has exited */
	struct image *image;
	struct ledger *ledger;
	struct mappings *mappings;
	struct pages *pages;      /* NULL without that layer */
	struct gpu_tracker *gpu;  /* NULL until it needs one */
	u64 torch_symbol_address; /* of its CUDA allocator; 0 until that library is loaded */
	struct aiming aiming;
	struct source_status sources[SOURCE_COUNT];
	struct space space;
	struct residence residence;
};

/* The sums over all processes that an account starts from. */
struct baseline {
	struct proc_usage usage;
	struct page_tally tally;
};

struct tracker {
	struct tracker_options options;
	struct selector *selector;
	struct holders *holders;
	struct closer *closer;
	struct image_context context;
	struct drain *drain;
	struct governor *governor;
	struct cgroups *cgroups;
	struct gpus *gpus;
	struct frames frames;
	GPtrArray *notes; /* about the machine, for every report */
	GQueue incidents; /* a snapshot with one finding each, oldest first */

	GPtrArray
		*processes; /* in order of arrival, so parents come first; some have just exited */
	GHashTable *by_pid; /* the live ones */
	struct tracked *last_found;
	u32 serials;
	u64 refused_processes;
	u64 past_unwinds, past_truncated_unwinds; /* of processes that have gone */

	u64 start_ns;
	bool has_newcomers; /* whose memory from before attach is yet to be measured */
	u64 members_due_ns, scan_due_ns, survey_due_ns, resync_due_ns;
	u64 handled_drops[DROP_COUNT];
	u64 released_holds;
	struct baseline baseline;
	u8 least_shift;
	u64 next_limit_blocks;
};

#define for_each_tracked(process, tracker)                                                         \
	for (struct tracked **at_##process = (struct tracked **)(tracker)->processes->pdata,       \
			    *process;                                                              \
	     at_##process &&                                                                       \
	     at_##process <                                                                        \
		     (struct tracked **)(tracker)->processes->pdata + (tracker)->processes->len && \
	     (process = *at_##process);                                                            \
	     at_##process++)

static inline bool tracker_has(const struct tracker *tracker, enum layer layer)
{
	return tracker->options.layers & LAYER_BIT(layer);
}

/* NULL if the budget allowed no stack. */
static inline struct trace *sampled_trace(const struct tracked *process, u64 stack_id)
{
	return stack_id ? image_trace(process->image, stack_id) : NULL;
}

static inline double tracker_elapsed_s(const struct tracker *tracker, u64 now_ns)
{
	return (double)(MAX(now_ns, tracker->start_ns) - tracker->start_ns) / NS_PER_S;
}

/* members.c: which processes are watched. */
struct tracked *members_find(struct tracker *tracker, pid_t pid);
void members_handle(struct tracker *tracker, const struct process_event *event);
/* Adds the target's processes that are missing. `thorough` makes good events that were lost. */
void members_reconcile(struct tracker *tracker, bool thorough);
void members_await_exec(struct tracker *tracker, pid_t pid);
/* Loads the code that the process has mapped since the last time, and probes it. */
void members_refresh(struct tracker *tracker, struct tracked *process);
void members_retire(struct tracker *tracker, struct tracked *process, u64 now_ns);
/* Frees the processes that exited before `before_ns`. */
void members_sweep(struct tracker *tracker, u64 before_ns);
void members_close(struct tracker *tracker);

bool members_heap_is_opaque(const struct tracked *process);

/* blocks.c: the heap and tensor layers. */
void blocks_handle(struct tracker *tracker, struct tracked *process,
		   const struct block_event *event);
void blocks_notice(struct tracker *tracker, struct tracked *process, const struct notice *notice);
/* Takes the process's blocks out of the BPF map. */
void blocks_release(struct tracker *tracker, struct tracked *process);

void blocks_resynchronise(struct tracker *tracker, u64 now_ns);
/* Samples more thinly as the BPF map fills. */
void blocks_enforce_limit(struct tracker *tracker);
struct gpu_tracker *blocks_gpu(struct tracker *tracker, struct tracked *process);
/* Sets the device of an owner from the `place` that BPF gave. */
void blocks_place(struct tracker *tracker, struct tracked *process, u64 place, struct owner *owner);

/* devices.c: adds a process's GPU accounts to a sample, and aims its windows by them. */
void devices_describe(struct tracker *tracker, struct tracked *process, bool with_segments,
		      struct snapshot *snapshot);

/* space.c: mapping calls, and the gaps in which they go unseen. */
void space_handle(struct tracked *process, struct mapping_event event);
void space_notice(struct tracked *process, const struct notice *notice);
void space_read(struct tracked *process);
/* Where no call would tell of new code, marks the image stale if there is some. */
void space_check_code(struct tracked *process);

/* windows.c: survivors. */
/* `recorded_ns` is 0 for what was live when the source was given up. */
void windows_keep_survivors(struct tracked *process, enum source source, u64 recorded_ns);
/* Takes on the source's new state. */
void windows_note(struct tracked *process, const struct notice *notice);
void windows_forget(struct tracked *process, enum source source, u32 keep);
/* How much of the job's time the recent windows recorded, or 0. */
double windows_recorded_s(const struct tracked *process, enum source source);
struct haul windows_haul(const struct tracked *process, enum source source);

/* residence.c: scans of pages, and the account. */
void residence_measure_newcomers(struct tracker *tracker);
void residence_update(struct tracker *tracker, u64 now_ns, bool force);
void residence_describe(const struct tracker *tracker, bool with_exited, struct account *account);
/* For a process that has exited: adds what events have said since its last scan. */
void residence_close_books(struct tracked *process);
void residence_clear(struct residence *residence);

/* incidents.c: what held the memory at the instant it ran out. */
void incidents_oom_kill(struct tracker *tracker, struct tracked *process, u64 time_ns);
void incidents_gpu_oom(struct tracker *tracker, struct tracked *process, s32 device, u64 size_bytes,
		       const struct cache_totals *totals, struct trace *trace);
void incidents_describe(const struct tracker *tracker, struct snapshot *snapshot);

/* tracker.c */
void tracker_recover(struct tracker *tracker, u64 now_ns, bool force);

/* notes.c: what a report cannot see. */
void notes_describe(struct tracker *tracker, struct snapshot *snapshot);
void notes_describe_process(struct tracker *tracker, const struct tracked *process,
			    struct snapshot *snapshot);
