/*
 * A worker writes a task's result into Ray's object store, so its pages are the worker's. But the
 * result stays for as long as its ObjectRef does, and that is in the driver or in an actor.
 */
#include "diagnose/ray_store.h"

#define WORKER_TITLE "ray::"
#define IDLE_WORKER_TITLE "ray::IDLE"
#define MAX_ANCESTORS 16

bool cause_is_ray_store(const struct cause *cause)
{
	return cause->owner && cause->owner->kind == OWNER_MAPPING &&
	       g_str_equal(cause->owner->name, RAY_STORE_NAME);
}

static bool is_ancestor(const struct snapshot *sample, pid_t pid, const struct process *process)
{
	for (u32 i = 0; process && i < MAX_ANCESTORS; i++) {
		if (process->parent_pid == pid)
			return true;
		process = snapshot_process(sample, process->parent_pid);
	}
	return false;
}

/* A driver either started the writer's node, or joined one that `ray start` had started. */
static bool may_use_store(const struct snapshot *sample, const struct process *process,
			  const struct cause *store)
{
	const struct process *writer = &store->subject->process;

	return process && process->python && !process->exited &&
	       (!g_strcmp0(process->cgroup, writer->cgroup) ||
		is_ancestor(sample, process->pid, writer));
}

/* The size of a reference's object is not known, so the most references come first. */
static bool is_likelier(const struct holder *holder, const struct holder *other)
{
	return !other || (COMPARE(holder->is_user, other->is_user)
				  ?: COMPARE(holder->items, other->items)) > 0;
}

static void find_holder(const struct snapshot *sample, struct cause *store)
{
	const struct holder *first = NULL, *second = NULL;
	u32 count = 0;

	array_for_each(const struct holder, holder, sample->holders) {
		if (!holder->keeps_ray_objects ||
		    !may_use_store(sample, snapshot_process(sample, holder->pid), store))
			continue;
		count++;
		if (is_likelier(holder, first)) {
			second = first;
			first = holder;
		} else if (is_likelier(holder, second)) {
			second = holder;
		}
	}
	if (!first)
		return;
	/* Another process's line is the main loop of a worker, which says nothing. */
	if (first->pid != store->pid)
		store->stack = store->first_touch = NULL;
	store->pid = first->pid;
	store->holder = first;
	store->other_holder = second;
	store->other_holders = count - 1;
	store->why = store->why ?: CAUSE_CONTAINER;
}

static bool merge_writers(struct cause *kept, const struct cause *other)
{
	if (!kept->holder || kept->holder != other->holder || !cause_is_ray_store(kept) ||
	    !cause_is_ray_store(other))
		return false;
	kept->bytes += other->bytes;
	kept->bytes_per_s += other->bytes_per_s;
	kept->resident_bytes_per_s += other->resident_bytes_per_s;
	kept->other_processes += other->other_processes + (other->subject != kept->subject);
	return true;
}

void ray_store_find_holders(const struct snapshot *sample, GArray *causes)
{
	u32 count = 0;

	array_for_each(struct cause, cause, causes) {
		if (!cause_is_ray_store(cause) || cause->holder || cause->why == CAUSE_START_UP)
			continue;
		find_holder(sample, cause);
		count += cause->holder != NULL;
	}
	if (count > 1)
		causes_merge_pairs(causes, merge_writers);
}

/* An idle worker runs none of the user's code, and so keeps no container of theirs. */
static void request(struct snapshot *sample, const struct cause *store, bool are_workers)
{
	array_for_each(const struct process, process, sample->processes) {
		struct finding early_growth = {
			.kind = FINDING_GROWTH,
			.layer = LAYER_PAGES,
			.pid = process->pid,
			.device = UNKNOWN,
			.cause = CAUSE_BOUNDED,
		};

		if (are_workers == g_str_has_prefix(process->title ?: "", WORKER_TITLE) &&
		    g_strcmp0(process->title, IDLE_WORKER_TITLE) &&
		    may_use_store(sample, process, store))
			g_array_append_val(sample->early_growths, early_growth);
	}
}

void ray_store_request_searches(const GArray *causes, struct snapshot *sample)
{
	/* Only a few processes are searched, and a node has many workers. So drivers come first. */
	for (int are_workers = 0; are_workers <= 1; are_workers++)
		array_for_each(const struct cause, cause, causes)
			if (cause_is_ray_store(cause))
				request(sample, cause, are_workers);
}
