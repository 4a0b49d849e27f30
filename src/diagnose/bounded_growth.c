/*
 * Recognises growth that will stop: start-up, holders with a size limit, and holders that are
 * emptied periodically.
 */
#include "diagnose/bounded_growth.h"

#include "diagnose/library_buffers.h"
#include "model/field_tables.h"

static void mark_bounded(struct cause *cause, enum cause_kind why)
{
	cause->kind = FINDING_GROWTH;
	cause->why = why;
}

bool subject_is_starting(const struct groups *groups, const struct subject *subject, double since_s)
{
	return subject->phases.start_up_s > MAX(since_s, 0) &&
	       subject_age_s(subject, groups->now_s) < LONGEST_START_UP_S;
}

/*
 * Whether the process has kept growing since start-up ended, for long enough to judge that alone.
 */
static bool has_risen_since_start_up(const struct groups *groups, const struct cause *cause)
{
	const struct subject *subject = cause->subject;
	const struct device_state *device =
		cause->on_device ? subject_device(subject, cause->device) : NULL;
	double span_s = groups->now_s - subject->phases.start_up_s;

	return span_s >= FIRST_VERDICT_S &&
	       rose_in_steps(device ? &device->tensors.trend.history : &subject->unshared.history,
			     subject->phases.start_up_s,
			     cause->own_bytes_per_s * span_s / MINORITY_PARTS);
}

void cause_allow_for_start_up(const struct groups *groups, struct cause *cause)
{
	const struct climb *climb = &cause->climb;
	double age_s = subject_age_s(cause->subject, groups->now_s);
	bool is_starting_line = phase_is_start_up(stack_phase(cause->stack, NULL));

	if (cause->kind > FINDING_FRAGMENTATION || cause_is_unowned(cause) ||
	    !subject_is_starting(groups, cause->subject,
				 climb->from_s + (groups->now_s - climb->from_s) / SLICES) ||
	    ((cause->spread || !is_starting_line) && has_risen_since_start_up(groups, cause)))
		return;

	if (cause->kind == FINDING_LEAK && cause->holder && cause->holder->is_user &&
	    !holder_is_unconfirmed(cause->holder) &&
	    (age_s > LONGEST_COLLECTING_S || !is_starting_line))
		return;
	cause->holder = NULL;
	mark_bounded(cause, CAUSE_START_UP);
}

/*
 * By how many more bytes the memory can grow before it reaches a limit; UNKNOWN if none is known.
 */
static s64 headroom_bytes(const struct snapshot *sample, const struct cause *cause)
{
	const struct cgroup *cgroup = snapshot_cgroup(sample, cause->subject->process.cgroup);
	const struct device_state *device = subject_device(cause->subject, cause->device);
	s64 bytes = sample->machine.available_bytes;

	if (cause->on_device)
		return device && device->account.device_total_bytes > 0
			       ? device->account.device_total_bytes -
					 device->account.device_used_bytes +
					 MAX(device->account.cached_bytes, 0)
			       : UNKNOWN;
	if (cgroup && cgroup->headroom_bytes != UNKNOWN &&
	    (bytes == UNKNOWN || cgroup->headroom_bytes < bytes))
		return cgroup->headroom_bytes;
	return bytes;
}

static bool has_used_half_of_headroom(const struct snapshot *sample, const struct cause *cause)
{
	s64 left_bytes = headroom_bytes(sample, cause);

	return left_bytes != UNKNOWN && cause->bytes > left_bytes;
}

/*
 * A container that was already long at attach has been filling since before then, so its filling
 * time is estimated from its length.
 */
static bool may_yet_be_emptied(const struct groups *groups, const struct snapshot *sample,
			       const struct cause *cause)
{
	const struct holder *holder = cause->holder;
	double filling_s = holder->growth_items_per_s > 0
				   ? (double)holder->items / holder->growth_items_per_s
				   : 0;

	filling_s = MIN(filling_s, subject_age_s(cause->subject, groups->now_s));
	return MAX(filling_s, groups->now_s - cause->subject->judged_s + FIRST_VERDICT_S) <
		       LONGEST_EPOCH_S &&
	       !has_used_half_of_headroom(sample, cause);
}

/* The size in bytes at which one process's holder will stop growing; or 0. */
static double bound_of(const struct cause *cause)
{
	const struct holder *holder = cause->holder;

	/*
	 * A holder that gains items is not bounded by the buffer that they lie in, since another
	 * will be added.
	 */
	if (holder->max_items == UNKNOWN)
		return holder->gained_items > 0 ? 0 : (double)MAX(holder->bound_bytes, 0);
	if (holder->bound_bytes > 0 && !cause->is_correlated)
		return (double)holder->bound_bytes;
	return cause->own_bytes_per_s * (double)holder->max_items /
	       MAX(holder->growth_items_per_s, 1e-3);
}

/*
 * Any assignment to a variable counts as code that could empty it. That excuses growth only if the
 * variable is also seen to accumulate: one census alone can mistake a temporary for the holder.
 */
static bool is_known_to_fill(const struct holder *holder)
{
	return !holder_is_unconfirmed(holder) || holder->kept_at.file ||
	       holder->growth_items_per_s > 0;
}

void cause_allow_for_holder(const struct groups *groups, const struct snapshot *sample,
			    struct cause *cause)
{
	const struct holder *holder = cause->holder;

	if (cause->kind != FINDING_LEAK || cause_is_unowned(cause))
		return;
	cause->buffer = has_used_half_of_headroom(sample, cause) ? NULL : library_buffer_of(cause);
	if (cause->buffer) {
		mark_bounded(cause, CAUSE_BOUNDED);
		return;
	}
	if (!holder && cause->owner && cause->owner->kind == OWNER_MAPPING) {
		s64 left_bytes = headroom_bytes(sample, cause);

		cause->bound_bytes = cause->owner->bound_bytes;
		if (left_bytes == UNKNOWN ||
		    cause->bound_bytes - cause->owner->host_bytes < left_bytes)
			mark_bounded(cause, CAUSE_BOUNDED);
	} else if (!holder) {
		/*
		 * In Python a census can tell whether the buffer has a fixed size, and the verdict
		 * waits for it.
		 */
		if (cause->preallocated && !cause->subject->process.python &&
		    !has_used_half_of_headroom(sample, cause))
			mark_bounded(cause, CAUSE_BOUNDED);
	}
	if (!holder)
		return;
	double each_bytes = bound_of(cause);

	if (each_bytes > 0) {
		cause->bound_bytes =
			(s64)CLAMP(each_bytes * (1 + cause->other_processes), 1, FIELD_LIMIT);
		s64 left_bytes = headroom_bytes(sample, cause);
		s64 held_bytes = (holder->retained_bytes + holder->retained_device_bytes) *
				 (1 + cause->other_processes);

		/* A bound does not help if the job runs out of memory before reaching it. */
		if (left_bytes == UNKNOWN ||
		    cause->bound_bytes - MAX(held_bytes, cause->bytes) < left_bytes)
			mark_bounded(cause, CAUSE_BOUNDED);
	} else if (holder->cleared_at.file && is_known_to_fill(holder)) {
		cause->outlived_bound = !may_yet_be_emptied(groups, sample, cause);
		if (!cause->outlived_bound)
			mark_bounded(cause, CAUSE_EMPTIED_PERIODICALLY);
	}
}

void cause_allow_for_small_cache(const struct snapshot *sample, struct cause *cause)
{
	if (cause->subject->process.python && !cause->on_device &&
	    cause->bytes < LEAST_PLATEAU_BYTES && !has_used_half_of_headroom(sample, cause))
		cause->kind = FINDING_GROWTH;
}
