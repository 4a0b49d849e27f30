/*
 * Reads /proc and the BPF maps again after events were lost, so that a lost free does not look like
 * a leak.
 */
#include "collect/lost_events.h"

#include "base/clock.h"
#include "collect/address_space.h"

/* A cgroup's processes are listed this often, in case one joined unseen. */
#define MEMBERS_PERIOD_NS (2 * NS_PER_S)
/* Listing many processes is expensive, so it takes at most 1/MEMBERS_PACE of our time. */
#define MEMBERS_PACE 2000
/* Reading the whole map of blocks is expensive, so it takes at most 1/RESYNC_PACE of our time. */
#define RESYNC_PACE 4
/*
 * Rereading /proc after the kernel skips hooks, which may happen constantly, takes at most
 * 1/REREAD_PACE of our time.
 */
#define REREAD_PACE 100

static void add_missing(struct dispatch *dispatch, GArray *pids)
{
	/* A fork that is still in the ring says more about the child than /proc does. */
	dispatch_events(dispatch);
	array_for_each(const pid_t, pid, pids)
		members_discover(&dispatch->members, *pid);
	g_array_unref(pids);
}

void recovery_find_members(struct dispatch *dispatch)
{
	add_missing(dispatch, selector_members(dispatch->members.resources->selector));
	dispatch_events(dispatch);
}

/* Forks, execs and exits may have been lost. BPF's own list of processes is still correct. */
static void check_members(struct dispatch *dispatch)
{
	struct kernel *kernel = dispatch->members.resources->context.kernel;

	for_each_watched(process, dispatch->members.all) {
		if (process->tracker->exited_ns)
			continue;
		process->image->stale = true;
		if (!kernel_is_watching(kernel, process->pid, process->state))
			members_retire(&dispatch->members, process, monotonic_ns());
	}
	add_missing(dispatch, kernel_watched_pids(kernel));
	recovery_find_members(dispatch);
}

static bool has_new_drops(struct recovery *recovery, const struct dispatch *dispatch,
			  enum drop drop)
{
	u64 before = recovery->handled_drops[drop];

	recovery->handled_drops[drop] =
		kernel_drops(dispatch->members.resources->context.kernel, drop);
	return recovery->handled_drops[drop] != before;
}

static void read_spaces_again(const struct members *members, bool had_gap)
{
	for_each_watched(process, members->all) {
		if (process->tracker->exited_ns)
			continue;
		process->space.has_gap |= had_gap;
		space_read(process);
		process->scan.needs_survey = true;
	}
}

static void forget_driver_blocks(struct dispatch *dispatch)
{
	dispatch_events(dispatch);
	for_each_watched(process, dispatch->members.all)
		if (process->gpu)
			gpu_watch_forget(process->gpu);
}

static void read_blocks_again(struct dispatch *dispatch, u64 now_ns)
{
	/* Apply all events from before the loss first, since the map's contents supersede them. */
	dispatch_events(dispatch);
	blocks_resynchronise(dispatch->members.resources, dispatch->members.all, now_ns);
	read_spaces_again(&dispatch->members, false);
	dispatch->scans.due_ns = MIN(dispatch->scans.due_ns, now_ns);
}

void recovery_run(struct recovery *recovery, struct dispatch *dispatch, u64 now_ns, bool force)
{
	if (has_new_drops(recovery, dispatch, DROP_CONTROL))
		check_members(dispatch);
	/* Any hook may have been skipped, so processes, code and mappings are all read again. */
	if ((force || now_ns >= recovery->reread_due_ns) &&
	    has_new_drops(recovery, dispatch, DROP_SKIPPED)) {
		check_members(dispatch);
		read_spaces_again(&dispatch->members, true);
		recovery->reread_due_ns = now_ns + REREAD_PACE * (monotonic_ns() - now_ns);
	}
	if (has_new_drops(recovery, dispatch, DROP_DRIVER))
		forget_driver_blocks(dispatch);
	if ((force || now_ns >= recovery->resync_due_ns) &&
	    has_new_drops(recovery, dispatch, DROP_BULK)) {
		read_blocks_again(dispatch, now_ns);
		recovery->resync_due_ns = now_ns + RESYNC_PACE * (monotonic_ns() - now_ns);
	}
	if (dispatch->members.resources->options.target.kind > TARGET_COMMAND &&
	    now_ns >= recovery->members_due_ns) {
		u64 cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
		GArray *pids = selector_members(dispatch->members.resources->selector);

		cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
		recovery->members_due_ns = now_ns + MAX(MEMBERS_PERIOD_NS, MEMBERS_PACE * cpu_ns);
		add_missing(dispatch, pids);
		dispatch_events(dispatch);
	}
}
