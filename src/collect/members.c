/* Which processes are watched: arrivals by fork, exec or discovery, and departures. */
#include "base/clock.h"
#include "base/log.h"
#include "collect/foreseen.h"
#include "collect/watched.h"

enum arrival {
	ARRIVED_BEFORE, /* it was found running */
	ARRIVED_BY_FORK,
	ARRIVED_BY_EXEC,
};

struct tracked *members_find(struct tracker *tracker, pid_t pid)
{
	if (!tracker->last_found || tracker->last_found->pid != pid)
		tracker->last_found = g_hash_table_lookup(tracker->by_pid, GINT_TO_POINTER(pid));
	return tracker->last_found;
}

void members_refresh(struct tracker *tracker, struct tracked *process)
{
	if (!image_refresh(process->image))
		probing_update(tracker, process);
}

bool members_heap_is_opaque(const struct tracked *process)
{
	const struct module *module = image_allocator(process->image);

	return module && !g_str_equal(module->plan->allocator, "glibc");
}

static struct tracked *create(struct tracker *tracker, pid_t pid, const struct tracked *parent,
			      bool is_starting)
{
	struct process_state *state = kernel_new_state(tracker->context.kernel);

	if (!state)
		return NULL;
	struct tracked *process = g_new0(struct tracked, 1);

	process->pid = pid;
	process->serial = ++tracker->serials;
	account_join(process, parent);
	process->parent_serial = parent ? parent->serial : 0;
	process->state = state;
	process->space.has_gap = parent && parent->space.has_gap;
	process->governed = governor_add(tracker->governor, pid, state,
					 parent ? parent->governed : NULL, is_starting);
	process->image = image_open(&tracker->context, pid, state, parent ? parent->image : NULL);
	process->ledger = ledger_open(tracker->options.sample_rate);
	ledger_limit_sizes(process->ledger, tracker->options.min_size_bytes,
			   tracker->options.max_size_bytes);
	process->mappings = mappings_open(tracker_has(tracker, LAYER_MMAP) ? process->ledger : NULL,
					  parent ? parent->mappings : NULL);
	if (tracker_has(tracker, LAYER_PAGES))
		process->pages = pages_open(process->ledger, process->mappings,
					    traces_empty(tracker->context.traces),
					    parent ? parent->pages : NULL);
	process->cgroup = cgroups_path_of(tracker->cgroups, pid);
	if (proc_read_status(pid, &process->status) && parent)
		process->status = parent->status;
	else if (process->status.live_thread)
		governor_set_thread(tracker->governor, process->governed,
				    process->status.live_thread);
	g_ptr_array_add(tracker->processes, process);
	g_hash_table_insert(tracker->by_pid, GINT_TO_POINTER(pid), process);
	return process;
}

/* A process that was forked before we came runs the same program as its parent. */
static void find_family(struct tracker *tracker, struct tracked *process)
{
	const struct tracked *parent = members_find(tracker, process->status.parent_pid);

	if (parent && parent->image->executable == process->image->executable) {
		account_join(process, parent);
		process->parent_serial = parent->serial;
	}
}

static bool is_alive(pid_t pid)
{
	struct proc_identity identity;

	return !proc_read_identity(pid, &identity) && !identity.zombie;
}

static struct tracked *arrive(struct tracker *tracker, pid_t pid, enum arrival how,
			      const struct tracked *parent)
{
	struct kernel *kernel = tracker->context.kernel;
	bool is_command = tracker->options.target.kind == TARGET_COMMAND &&
			  pid == tracker->options.target.pid;

	/* What we are about to read is wrong after an exec, so from now on we must hear of one. */
	if (how == ARRIVED_BEFORE)
		kernel_expect(kernel, pid);
	/* One that has come and gone holds nothing. If BPF knew it, its exit is in the ring. */
	if (!is_alive(pid)) {
		if (how == ARRIVED_BEFORE)
			kernel_unwatch(kernel, pid);
		tracker->missed_command |= is_command;
		return NULL;
	}
	struct tracked *process = create(tracker, pid, parent, is_command);

	if (!process) {
		kernel_unwatch(kernel, pid);
		tracker->refused_processes++;
		return NULL;
	}
	/* Its tables must be in place before BPF looks at it. */
	if (!parent)
		image_refresh(process->image);
	if (kernel_watch(kernel, pid, process->state) ||
	    (how == ARRIVED_BEFORE && !is_alive(pid))) {
		kernel_unwatch(kernel, pid);
		members_retire(tracker, process, monotonic_ns());
		tracker->missed_command |= is_command;
		return NULL;
	}
	if (how == ARRIVED_BEFORE ? !process->pages : !parent)
		space_read(process);
	if (how != ARRIVED_BEFORE) {
		probing_update(tracker, process);
		return process;
	}
	find_family(tracker, process);
	/* The next poll measures what it has, and only then probes it, with any code that is new.
	 */
	process->image->stale = process->residence.needs_baseline = true;
	process->residence.joined_late = tracker->start_ns;
	tracker->has_newcomers = process->pages;
	return process;
}

void members_await_exec(struct tracker *tracker, pid_t pid)
{
	struct tracked *process = create(tracker, pid, NULL, true);
	struct image *image = process->image;

	/* Until its exec it is a copy of ourselves, which BPF does not watch. */
	image->stale = false;
	image->foreseen = foreseen_open(image, tracker->options.command_files);
	if (image->foreseen->modules->len)
		image->executable = image->foreseen->modules->pdata[0];
	probing_update(tracker, process);
}

/* Its probes have followed it into the program that they were meant for. */
static void start_command(struct tracker *tracker, struct tracked *process, u64 time_ns)
{
	process->born_ns = time_ns;
	proc_read_status(process->pid, &process->status);
	image_reopen(process->image);
	members_refresh(tracker, process);
	space_read(process);
}

void members_retire(struct tracker *tracker, struct tracked *process, u64 now_ns)
{
	process->overhead_pct = governor_overhead_pct(tracker->governor, process->governed);
	governor_remove(tracker->governor, g_steal_pointer(&process->governed));
	if (process->holders_told)
		holders_remove_process(tracker->holders, process->pid);
	process->exited_ns = now_ns;
	account_leave(tracker, process);
	g_hash_table_remove(tracker->by_pid, GINT_TO_POINTER(process->pid));
	tracker->last_found = NULL;
	/* Others' shares of the pages that it had have changed. */
	tracker->shares_settle_ns = MAX(tracker->shares_settle_ns, process->family->settles_ns);
	for_each_tracked(relative, tracker)
		relative->residence.changed |= relative->family == process->family;
}

static void destroy(struct tracker *tracker, struct tracked *process)
{
	tracker->past_unwinds += process->state->unwinds;
	tracker->past_truncated_unwinds += process->state->truncated_unwinds;
	for (int source = 0; source < SOURCE_COUNT; source++)
		windows_forget(process, source, 0);
	residence_clear(&process->residence);
	account_forget(process);
	g_clear_pointer(&process->gpu, gpu_tracker_close);
	pages_close(process->pages);
	mappings_close(process->mappings);
	ledger_close(process->ledger);
	image_close(process->image);
	kernel_free_state(tracker->context.kernel, process->state);
	g_free(process->cgroup);
	g_free(process);
}

static void discard(struct tracker *tracker, struct tracked *process)
{
	g_ptr_array_remove(tracker->processes, process);
	blocks_release(tracker, process);
	destroy(tracker, process);
}

void members_sweep(struct tracker *tracker, u64 before_ns)
{
	for (u32 i = tracker->processes->len; i-- > 0;) {
		struct tracked *process = tracker->processes->pdata[i];

		if (process->exited_ns && process->exited_ns < before_ns)
			discard(tracker, process);
	}
}

void members_close(struct tracker *tracker)
{
	/* All probes start to come off before anything slow. */
	for_each_tracked(process, tracker)
		if (process->governed)
			governor_remove(tracker->governor, process->governed);
	for_each_tracked(process, tracker)
		destroy(tracker, process);
	g_ptr_array_set_size(tracker->processes, 0);
}

/* For a process that lives on: as another program, or outside the target. */
static void forget(struct tracker *tracker, struct tracked *process)
{
	members_retire(tracker, process, monotonic_ns());
	discard(tracker, process);
}

static void follow(struct tracker *tracker, const struct process_event *event, enum arrival how,
		   struct tracked *parent)
{
	pid_t pid = (pid_t)event->event.pid;

	if (parent)
		account_unsettle(parent, monotonic_ns());
	if (!selector_contains(tracker->selector, pid)) {
		/* One that is exiting is in no cgroup, and BPF forgets it by itself. */
		kernel_unwatch(tracker->context.kernel, pid);
		return;
	}
	if (parent && parent->image->stale)
		members_refresh(tracker, parent);
	struct tracked *process = arrive(tracker, pid, how, parent);

	if (process)
		process->born_ns = event->time_ns;
}

static void reconsider(struct tracker *tracker, pid_t pid, struct tracked *process)
{
	bool belongs = selector_contains(tracker->selector, pid);

	if (belongs && !process) {
		arrive(tracker, pid, ARRIVED_BEFORE, NULL);
	} else if (belongs) {
		process->cgroup_read_ns = 0;
	} else if (process && is_alive(pid)) {
		kernel_unwatch(tracker->context.kernel, pid);
		forget(tracker, process);
	}
}

void members_handle(struct tracker *tracker, const struct process_event *event)
{
	pid_t pid = (pid_t)event->event.pid;
	struct tracked *process = members_find(tracker, pid);

	switch (event->event.type) {
	case EVENT_FORK:
		if (!process)
			follow(tracker, event, ARRIVED_BY_FORK,
			       members_find(tracker, (pid_t)event->parent_pid));
		break;
	case EVENT_EXEC:
		if (process && event->event.flags & FLAG_FORESEEN) {
			start_command(tracker, process, event->time_ns);
			break;
		}
		if (process)
			forget(tracker, process);
		follow(tracker, event, ARRIVED_BY_EXEC, NULL);
		break;
	case EVENT_EXIT:
		if (process)
			members_retire(tracker, process, event->time_ns);
		break;
	case EVENT_OOM_KILL:
		if (process && !process->oom_killed)
			incidents_oom_kill(tracker, process, event->time_ns);
		break;
	default:
		reconsider(tracker, pid, process);
	}
}

static void add_missing(struct tracker *tracker, GArray *pids)
{
	/* A fork that is still in the ring says more about the child than /proc does. */
	tracker_poll(tracker);
	array_for_each(const pid_t, pid, pids)
		if (!members_find(tracker, *pid))
			arrive(tracker, *pid, ARRIVED_BEFORE, NULL);
	g_array_unref(pids);
}

void members_reconcile(struct tracker *tracker, bool thorough)
{
	struct kernel *kernel = tracker->context.kernel;

	for (u32 i = tracker->processes->len; thorough && i-- > 0;) {
		struct tracked *process = tracker->processes->pdata[i];

		if (process->exited_ns)
			continue;
		process->image->stale = true;
		if (!kernel_is_watching(kernel, process->pid, process->state))
			members_retire(tracker, process, monotonic_ns());
	}
	if (thorough)
		add_missing(tracker, kernel_watched_pids(kernel));
	add_missing(tracker, selector_members(tracker->selector));
	tracker_poll(tracker);
}
