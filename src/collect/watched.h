/* The inside of a tracker, shared by the files that each do one of its jobs. */
#pragma once

#include "probe/governor.h"
#include "target/cgroups.h"
#include "collect/aiming.h"
#include "books/gpu/gpu.h"
#include "collect/image.h"
#include "books/pages.h"
#include "collect/collector.h"

/* What we know of one source in one process. */
struct source_status {
	bool planned; /* the process has something to probe */
	bool windowed, without_extras;
	u32 generation; /* of its blocks; 0 while none are recorded */
	u32 restarts;
	bool was_reattached; /* the last restart was not for the budget's sake */
	u64 mapped_ns;       /* when its library was loaded, if we saw that */
	u64 since_ns;        /* when its probes went live; 0 until then */
	int error;
	GQueue windows;      /* what survived each recent one, oldest first */
	bool has_new_window; /* since the last sample */
};

/* How far the mappings and the code that we know can be trusted. */
struct space {
	bool has_gap;       /* calls have gone unseen since the mappings were last read */
	u64 window_ns;      /* when the open window began */
	u64 code_mapped_ns; /* when the oldest code that we have not read yet was mapped; or 0 */
	u64 code_checked_ns;
	s64 code_bytes;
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

/* What the last look at a process's pages found. */
struct residence {
	bool known;
	bool needs_baseline, needs_survey;
	struct memory_usage usage;
	struct page_tally tally;
	struct sums counted; /* its part of the family's */
	struct sums brought; /* what it had when it joined late; that goes when it goes */
	bool joined_late;
	bool awaits_correction; /* its family has not been measured at rest since its baseline */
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
	struct family *family;
	u64 born_ns; /* of the fork or exec, or 0 if it was there before us */
	u64 exited_ns;
	bool oom_killed, holders_told;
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
	u32 gpu_restarts;
	struct source_status sources[SOURCE_COUNT];
	struct space space;
	struct residence residence;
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
	u64 suspended_at_ns, suspended_ns; /* when we last were, and for how long in all */
	bool has_newcomers; /* whose memory from before attach is yet to be measured */
	u64 members_due_ns, scan_due_ns, survey_due_ns, resync_due_ns, reread_due_ns;
	u64 handled_drops[DROP_COUNT];
	bool missed_command;  /* it became another program, which ended before we could look */
	struct sums baseline; /* what was there at attach */
	u64 shares_settle_ns; /* until then, those who share memory are all scanned; or 0 */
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

/* probing.c: which probes a process gets. */
void probing_update(struct tracker *tracker, struct tracked *process);
/* At each sample, with the live thread of its new status, before that replaces the old one. */
void probing_follow_thread(struct tracker *tracker, struct tracked *process, pid_t thread);

/* blocks.c: the heap and tensor layers. */
void blocks_handle(struct tracker *tracker, struct tracked *process,
		   const struct block_event *event);
void blocks_notice(struct tracker *tracker, struct tracked *process, const struct notice *notice);
/* Takes the process's blocks out of the BPF map. */
void blocks_release(struct tracker *tracker, struct tracked *process);

/* After driver calls have gone unseen: the gpu and pinned layers start afresh. */
void blocks_forget_driver(struct tracked *process);
void blocks_resynchronise(struct tracker *tracker, u64 now_ns);
/* Samples more thinly as the BPF map fills. */
void blocks_enforce_limit(struct tracker *tracker);
struct gpu_tracker *blocks_gpu(struct tracker *tracker, struct tracked *process);
/* Sets the device of an owner from the `place` that BPF gave. */
void blocks_place(struct tracker *tracker, struct tracked *process, u64 place, struct owner *owner);

/* devices.c: adds a process's GPU accounts to a sample, and aims its windows by them. */
void devices_describe(struct tracker *tracker, struct tracked *process, bool with_segments,
		      struct snapshot *snapshot);

/* modes.c: how closely each layer of a process is followed, and when it last started afresh. */
void modes_describe(const struct tracker *tracker, const struct tracked *process,
		    struct process *out);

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

/* residence.c: scans of pages. */
void residence_measure_newcomers(struct tracker *tracker);
void residence_update(struct tracker *tracker, u64 now_ns, bool force);
void residence_clear(struct residence *residence);

/* account.c: how much host memory has grown. */
/* Puts the process in the family of `relative`, or with NULL in a new one. */
void account_join(struct tracked *process, const struct tracked *relative);
void account_forget(struct tracked *process);
/* At a fork by the process: for a while the kernel's figures for its family will not add up. */
void account_unsettle(const struct tracked *process, u64 now_ns);
/* Once `exited_ns` is set. */
void account_leave(struct tracker *tracker, struct tracked *process);
/* For the members of one family that have just been scanned, eldest first. */
void account_count(struct tracker *tracker, const GPtrArray *scanned, u64 now_ns);
/* Call it once the events from during the last scans are in: they say who was at rest. */
void account_correct(struct tracker *tracker);
void account_describe(const struct tracker *tracker, bool with_exited, struct account *account);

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
