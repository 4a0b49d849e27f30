/*
 * The governor's internal state, shared by governor.c, process_uprobes.c and machine_wide_hooks.c.
 */
#pragma once

#include "probe/budget.h"
#include "probe/governor.h"
#include "probe/sigstop_wakeup.h"
#include "probe/wall_time_cost.h"

/* The uprobes of one event source, such as the heap, in one process. */
struct probe_set {
	struct governor *governor;
	struct governed *process;
	enum source source;
	GPtrArray *plans;
	GArray *link_fds, *extra_fds;
	u32 attached_plans;
	u32 detachments; /* lets a worker see that its links are no longer wanted */
	u32 worker_detachments;
	bool attaching, windowed;
	u32 failures; /* consecutive failures to attach */
	u64 retry_ns; /* no attempt comes before this */
	int closing;
};

struct governed {
	pid_t pid, thread;
	struct process_state *state; /* NULL once it is removed */
	struct budget budget;
	struct probe_set sets[UPROBE_SOURCE_COUNT];
	struct source_state billed[SOURCE_COUNT];
	bool mappings_windowed; /* as last reported in a struct notice */
	struct pace pace;
	u64 began_ns; /* when its first minute, with the higher slowdown limit, began */
	bool is_starting, has_plans;
};

struct governor {
	struct kernel *kernel;
	struct ring_reader *ring_reader;
	struct closer *closer;
	struct hook_switch *faults, *calls;
	struct overhead_limit limit;
	bool stands_by;
	u64 opened_ns;
	GThread *thread;
	GThreadPool *attachers;

	GMutex lock; /* protects the fields below, and every process */
	GCond wake, settled;
	GPtrArray *processes;
	struct budget busiest_cpu;
	double widest_pct; /* the slowdown limit of the process that was added or woken last */
	bool has_shed_faults;
	u64 command_started_ns;
	struct invitations invitations;
	GHashTable *sharers; /* how many processes have each plan's probes of one event source */
	u32 generations;
	u8 least_shift;
	struct stop_timer stop_timer;
	bool stopping, suspended;
	bool is_detached; /* suspended, and the kernel has taken the probes out */
};

/* These need the governor's lock. */
void probe_set_apply(struct probe_set *set);
void probe_set_detach(struct probe_set *set);
/* Detaches the probes, to attach them again. The allocations that they recorded are forgotten. */
void probe_set_restart(struct probe_set *set);
/*
 * The factor by which a trap's cost rises because other processes are probed in the same library.
 */
double probe_set_crowding(const struct probe_set *set);

void shared_hooks_start(struct governor *governor);
/* Updates the busiest CPU's budget, and returns the nanoseconds until it must be checked again. */
u64 shared_hooks_govern(struct governor *governor, u64 now_ns);
void shared_hooks_apply(struct governor *governor);

/* The function that the governor's `attachers` thread pool runs, to attach one set of probes. */
void probe_set_attach_worker(void *set, void *governor);
