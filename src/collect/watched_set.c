/*
 * Maintains the set of watched processes. It follows forks, execs, exits and moves between cgroups,
 * and reports each to the tracker.
 */
#include "collect/watched_set.h"

#include "base/clock.h"
#include "collect/address_space.h"
#include "collect/blocks.h"
#include "collect/preload_unwind_tables.h"
#include "collect/probe_selection.h"

#define CGROUP_PERIOD_NS (10 * NS_PER_S)
/* A process that is missing from /proc for this many samples is assumed to have exited. */
#define MAX_MISSED_SAMPLES 4
/*
 * Estimated costs against the slowdown budget: of starting to watch a child, and of trying to when
 * it has already exited.
 */
#define ARRIVAL_COST_NS (2 * NS_PER_MS)
#define MISSED_ARRIVAL_COST_NS (NS_PER_MS / 2)

enum arrival {
	ARRIVED_BEFORE, /* it was found running */
	ARRIVED_NEW,    /* by a fork or an exec; its lineage says which */
};

void members_open(struct members *members, const struct resources *resources)
{
	*members = (struct members){resources, g_ptr_array_new(),
				    .by_pid = g_hash_table_new(NULL, NULL)};
	deferred_children_open(&members->deferred_children);
}

void members_close(struct members *members)
{
	/* Start to detach all probes before doing anything slow. */
	for_each_watched(process, members->all)
		if (process->governed)
			governor_remove(members->resources->governor, process->governed);
	for_each_watched(process, members->all)
		watched_close(process);
	deferred_children_close(&members->deferred_children);
	g_ptr_array_unref(members->all);
	g_hash_table_unref(members->by_pid);
}

struct watched *members_find(struct members *members, pid_t pid)
{
	if (!members->last_found || members->last_found->pid != pid)
		members->last_found = g_hash_table_lookup(members->by_pid, GINT_TO_POINTER(pid));
	return members->last_found;
}

static struct watched *create(struct members *members, pid_t pid, const struct lineage *lineage)
{
	struct watched *process =
		watched_open(members->resources, pid, ++members->serials, lineage);

	if (!process)
		return NULL;
	g_ptr_array_add(members->all, process);
	g_hash_table_insert(members->by_pid, GINT_TO_POINTER(pid), process);
	return process;
}

void members_retire(struct members *members, struct watched *process, u64 now_ns)
{
	const struct family *family = process->tracker->family;

	if (process->governed && process->tracker->born_ns && !process->image->expected)
		tree_budget_charge(
			process->tree, watched_cost_ns(process) + ARRIVAL_COST_NS,
			MAX(now_ns, process->tracker->born_ns) - process->tracker->born_ns, now_ns);
	watched_stop(process, now_ns);
	g_hash_table_remove(members->by_pid, GINT_TO_POINTER(process->pid));
	members->last_found = NULL;
	/* Other processes' shares of the pages that it mapped have changed. */
	members->settles_ns = MAX(members->settles_ns, family->settles_ns);
	for_each_watched(relative, members->all)
		relative->scan.changed |= relative->tracker->family == family;
}

/*
 * Registers a process that was found running. The next dispatch_events() first measures the memory
 * that it already has, and only then attaches probes, including those for newly mapped code.
 */
static void take_newcomer(struct members *members, struct watched *process)
{
	const struct watched *parent = members_find(members, process->status.parent_pid);
	/* A process that was forked before we attached runs the same program as its parent. */
	bool was_forked = parent && parent->image->executable == process->image->executable;

	watched_tell(process, (struct fact){FACT_FOUND_RUNNING,
					    .arrival.parent_serial =
						    was_forked ? parent->tracker->serial : 0});
	process->image->stale = true;
	members->has_newcomers = process->tracker->pages;
}

static bool is_alive(pid_t pid)
{
	struct proc_identity identity;

	return !proc_read_identity(pid, &identity) && !identity.zombie;
}

static struct watched *arrive(struct members *members, pid_t pid, enum arrival how,
			      struct lineage lineage)
{
	const struct watched *parent = lineage.parent;
	struct kernel *kernel = members->resources->context.kernel;
	const struct target_options *target = &members->resources->options.target;
	bool is_command = target->kind == TARGET_COMMAND && pid == target->pid;

	/*
	 * An exec would invalidate what we are about to read, so have BPF report one from here on.
	 */
	if (how == ARRIVED_BEFORE)
		kernel_expect(kernel, pid);
	/*
	 * A process that has exited holds nothing. If BPF knew it, its exit event is in the ring.
	 */
	if (!is_alive(pid)) {
		if (how == ARRIVED_BEFORE)
			kernel_unwatch(kernel, pid);
		members->missed_command |= is_command;
		return NULL;
	}
	lineage.is_command = is_command;
	struct watched *process = create(members, pid, &lineage);

	if (!process) {
		kernel_unwatch(kernel, pid);
		members->has_refused = true;
		return NULL;
	}
	/* The unwind tables must be loaded before BPF starts to watch the process. */
	if (!parent)
		image_refresh(process->image);
	if (kernel_watch(kernel, pid, process->state) ||
	    (how == ARRIVED_BEFORE && !is_alive(pid))) {
		kernel_unwatch(kernel, pid);
		members_retire(members, process, monotonic_ns());
		members->missed_command |= is_command;
		return NULL;
	}
	process->image->stale |= parent && lineage.has_waited;
	if (how == ARRIVED_BEFORE ? !process->tracker->pages : !parent || lineage.has_waited)
		space_read(process);
	if (how == ARRIVED_BEFORE)
		take_newcomer(members, process);
	else
		probing_update(process);
	return process;
}

void members_discover(struct members *members, pid_t pid)
{
	if (!members_find(members, pid) &&
	    !deferred_children_find(&members->deferred_children, pid))
		arrive(members, pid, ARRIVED_BEFORE, (struct lineage){0});
}

void members_await_exec(struct members *members, pid_t pid)
{
	struct watched *process = create(members, pid, &(struct lineage){.is_command = true});
	struct image *image = process->image;

	/* Until its exec the child is a copy of this tool, which BPF does not watch. */
	image->stale = false;
	image->expected = expected_libraries_open(image, members->resources->options.command_files);
	if (image->expected->modules->len)
		image->executable = image->expected->modules->pdata[0];
	probing_update(process);
}

/* Handles the command's exec. Its probes were attached beforehand, for this very program. */
static void start_command(struct watched *process, u64 time_ns)
{
	watched_tell(process, (struct fact){FACT_BORN, .time_ns = time_ns});
	proc_read_status(process->pid, &process->status);
	image_reopen(process->image);
	probing_refresh(process);
	space_read(process);
	watched_tell_status(process);
}

static void discard(struct members *members, struct watched *process)
{
	g_ptr_array_remove(members->all, process);
	members->past_unwinds += process->state->unwinds;
	members->past_truncated_unwinds += process->state->truncated_unwinds;
	for (int source = 0; source < BLOCK_SOURCE_COUNT; source++)
		blocks_release(process, source);
	watched_close(process);
}

void members_forget(struct members *members, struct watched *process)
{
	members_retire(members, process, monotonic_ns());
	discard(members, process);
}

/* Starts to watch a new process. Returns NULL if it has exited or is not part of the target. */
static struct watched *follow(struct members *members, pid_t pid, u64 born_ns,
			      struct watched *parent, struct lineage lineage)
{
	if (parent)
		watched_tell(parent, (struct fact){FACT_FORKING, .time_ns = monotonic_ns()});
	if (!selector_contains(members->resources->selector, pid)) {
		/* An exiting process is in no cgroup, and BPF forgets it by itself. */
		kernel_unwatch(members->resources->context.kernel, pid);
		return NULL;
	}
	if (parent && parent->image->stale)
		probing_refresh(parent);
	lineage.parent = parent;
	struct watched *process = arrive(members, pid, ARRIVED_NEW, lineage);

	if (process)
		watched_tell(process, (struct fact){FACT_BORN, .time_ns = born_ns});
	else if (lineage.tree)
		tree_budget_charge(lineage.tree, MISSED_ARRIVAL_COST_NS, 0, monotonic_ns());
	return process;
}

static struct watched *admit(struct members *members, struct deferred_child *child)
{
	struct watched *parent =
		child->parent_pid ? members_find(members, child->parent_pid) : NULL;
	/* If the parent has called exec since the fork, the child is not a copy of it. */
	bool is_copy = parent && parent->tracker->born_ns <= child->born_ns;
	struct watched *process =
		follow(members, child->pid, child->born_ns, is_copy ? parent : NULL,
		       (struct lineage){.tree = child->tree, .has_waited = true});

	members->deferred_children.unprobed_count += !process;
	deferred_children_remove(&members->deferred_children, child);
	return process;
}

void members_add_unheard(struct members *members, pid_t pid, u64 born_ns, pid_t copied_pid)
{
	follow(members, pid, born_ns, copied_pid ? members_find(members, copied_pid) : NULL,
	       (struct lineage){.has_waited = true});
}

void members_admit_waiting(struct members *members, u64 now_ns, bool all)
{
	/* If no process were watched, a report would say that the job has ended. */
	all |= !g_hash_table_size(members->by_pid);
	for (GList *link = members->deferred_children.waiting.head, *next; link; link = next) {
		next = link->next;
		if (all || deferred_child_needs_probes(link->data, now_ns))
			admit(members, link->data);
	}
}

static void follow_fork(struct members *members, const struct process_event *event)
{
	struct deferred_child child = {(pid_t)event->event.pid, (pid_t)event->parent_pid,
				       .born_ns = event->time_ns};
	struct watched *parent = members_find(members, child.parent_pid);
	const struct deferred_child *elder =
		deferred_children_find(&members->deferred_children, child.parent_pid);

	child.tree = parent ? parent->tree : elder ? elder->tree : NULL;
	if (!elder && !(parent && tree_budget_is_in_debt(child.tree, event->time_ns))) {
		follow(members, child.pid, child.born_ns, parent,
		       (struct lineage){.tree = child.tree});
		return;
	}
	if (parent) {
		parent->state->children_wait = true;
		child.inherited_bytes = parent->status.private_rss_bytes;
	}
	deferred_children_add(&members->deferred_children, child);
}

static void follow_exec(struct members *members, const struct process_event *event,
			struct watched *process)
{
	struct deferred_child child = {(pid_t)event->event.pid, .born_ns = event->time_ns};
	bool is_child = process && process->tracker->parent_serial;

	if (process) {
		child.tree = g_rc_box_acquire(process->tree);
		members_forget(members, process);
	}
	if (is_child && tree_budget_is_in_debt(child.tree, event->time_ns))
		deferred_children_add(&members->deferred_children, child);
	else
		follow(members, child.pid, child.born_ns, NULL,
		       (struct lineage){.tree = child.tree});
	if (child.tree)
		g_rc_box_release(child.tree);
}

static void reconsider(struct members *members, pid_t pid, struct watched *process)
{
	bool belongs = selector_contains(members->resources->selector, pid);

	if (belongs && !process) {
		members_discover(members, pid);
	} else if (belongs) {
		process->cgroup_read_ns = 0;
	} else if (process && is_alive(pid)) {
		kernel_unwatch(members->resources->context.kernel, pid);
		members_forget(members, process);
	}
}

/* An OOM kill is reported even if its victim was deferred and has already exited. */
static void tell_early_kill(struct members *members, struct deferred_child *child, u64 time_ns)
{
	pid_t pid = child->pid;
	struct watched *admitted = admit(members, child);
	struct watched *process = admitted ?: create(members, pid, &(struct lineage){0});

	if (process)
		watched_tell_kill(process, time_ns);
	if (process && !admitted)
		members_retire(members, process, time_ns);
}

static void handle_waiting(struct members *members, struct deferred_child *child,
			   const struct process_event *event)
{
	if (event->event.type == EVENT_EXEC) {
		child->parent_pid = 0;
		child->inherited_bytes = 0;
	} else if (event->event.type == EVENT_EXIT) {
		members->deferred_children.unprobed_count++;
		deferred_children_remove(&members->deferred_children, child);
	} else if (event->event.type == EVENT_OOM_KILL) {
		tell_early_kill(members, child, event->time_ns);
	}
}

void members_handle(struct members *members, const struct process_event *event)
{
	pid_t pid = (pid_t)event->event.pid;
	struct watched *process = members_find(members, pid);
	struct deferred_child *child =
		process ? NULL : deferred_children_find(&members->deferred_children, pid);

	if (child) {
		handle_waiting(members, child, event);
		return;
	}
	switch (event->event.type) {
	case EVENT_FORK:
		if (!process)
			follow_fork(members, event);
		break;
	case EVENT_EXEC:
		if (process && event->event.flags & FLAG_EXPECTED)
			start_command(process, event->time_ns);
		else
			follow_exec(members, event, process);
		break;
	case EVENT_EXIT:
		if (process)
			members_retire(members, process, event->time_ns);
		break;
	case EVENT_OOM_KILL:
		if (process && !process->oom_killed)
			watched_tell_kill(process, event->time_ns);
		break;
	default:
		reconsider(members, pid, process);
	}
}

static void read_cgroup(struct watched *process, u64 now_ns)
{
	if (now_ns < process->cgroup_read_ns + CGROUP_PERIOD_NS && process->cgroup_read_ns)
		return;
	char *cgroup = cgroups_path_of(process->resources->cgroups, process->pid);

	process->cgroup_read_ns = now_ns;
	if (cgroup) {
		g_free(process->cgroup);
		process->cgroup = cgroup;
	}
}

static void read_status(struct members *members, struct watched *process, u64 now_ns)
{
	struct proc_status status;

	if (process->state->children_wait)
		process->state->children_wait = tree_budget_is_in_debt(process->tree, now_ns);
	if (process->on_standby && proc_sizes_are_unchanged(&process->sizes)) {
		if (!process->cgroup_read_ns)
			read_cgroup(process, now_ns);
		return;
	}
	int error = proc_read_status(process->pid, &status);

	/* Our own lack of descriptors or memory does not mean that the process has exited. */
	if (error == -EMFILE || error == -ENFILE || error == -ENOMEM)
		return;
	if (error || !status.rss_bytes) {
		if (++process->missed_samples >= MAX_MISSED_SAMPLES) {
			kernel_unwatch(members->resources->context.kernel, process->pid);
			members_retire(members, process, now_ns);
		}
		return;
	}
	probing_follow_thread(process, status.live_thread);
	process->status = status;
	process->missed_samples = 0;
	space_note_code(process, status.code_bytes);
	read_cgroup(process, now_ns);
	watched_tell_status(process);
}

void members_update(struct members *members, u64 now_ns)
{
	for_each_watched(process, members->all)
		if (!process->tracker->exited_ns)
			read_status(members, process, now_ns);
	u64 expiry_ns = tracker_expiry_ns(members->resources->tracker, now_ns);

	for (u32 i = members->all->len; i-- > 0;) {
		struct watched *process = members->all->pdata[i];

		if (process->tracker->exited_ns && process->tracker->exited_ns < expiry_ns)
			discard(members, process);
	}
}

bool members_are_done(const struct members *members)
{
	const struct resources *resources = members->resources;

	if (g_hash_table_size(members->by_pid))
		return false;
	if (resources->options.target.kind > TARGET_COMMAND)
		return selector_is_gone(resources->selector);
	/*
	 * A child whose fork event has not been handled yet is already in BPF's map of processes.
	 */
	g_autoptr(GArray) watched = resources_has_probes(resources)
					    ? kernel_watched_pids(resources->context.kernel)
					    : selector_members(resources->selector);

	return !watched->len;
}
