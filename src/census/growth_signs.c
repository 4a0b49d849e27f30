/* Reads from a process's findings and holders which evidence is still missing. */
#include "census/growth_signs.h"

#include "model/censuses.h"
#include "model/mallocs.h"

/*
 * Whether the variable that keeps the finding's memory is known. One that only a single census has
 * named does not count yet: the next census must show that it grows.
 */
static bool has_measured_holder(const struct snapshot *snapshot, const struct finding *finding)
{
	const struct holder *holder = snapshot_holder(snapshot, finding->pid, finding->holder);

	return finding->holder && !(holder && holder_is_unconfirmed(holder));
}

/*
 * Whether the holder that a brief census gave a finding is only a part of the answer. It may gain
 * less than half of the bytes, something else may keep its items too, or the statement that fills
 * it may be in a library's code.
 */
static bool is_partly_explained(const struct snapshot *snapshot, const struct finding *finding)
{
	const struct census *census = censuses_find(snapshot, finding->pid);
	double held_per_s = 0;

	if (!census || !census->is_brief || !finding->holder)
		return false;
	array_for_each(const struct holder, holder, snapshot->holders) {
		double bytes_per_s = finding->device == UNKNOWN ? holder->growth_bytes_per_s
								: holder->device_growth_bytes_per_s;

		if (holder->pid != finding->pid || holder->retained_bytes == UNKNOWN)
			continue;
		if (!holder->kept_at.file && g_str_equal(holder->name, finding->holder))
			return true;
		if ((double)(holder->retained_bytes + holder->retained_device_bytes) >= bytes_per_s)
			held_per_s += bytes_per_s;
	}
	return held_per_s * 2 < finding->growth_bytes_per_s;
}

static void add_signs(struct growth_signs *signs, const struct snapshot *snapshot,
		      const struct process *process, const GArray *findings)
{
	array_for_each(const struct finding, finding, findings) {
		if (finding->pid != process->pid || !finding_wants_holder(finding))
			continue;
		bool needs_none =
			finding->cause && finding->cause != CAUSE_ALLOCATOR && !finding->holder;

		signs->grows = true;
		signs->is_covered |= finding->is_duplicate;
		if (finding->is_duplicate)
			continue;
		signs->lacks_holder |=
			process->python && !needs_none && !has_measured_holder(snapshot, finding);
		signs->lacks_holder |= is_partly_explained(snapshot, finding);
		signs->lacks_holder |= malloc_named(process->allocator) && !finding->cause;
		signs->lacks_line |= finding->message && finding->holder && !finding->stack;
		signs->has_verdict |= finding->message != NULL;
	}
}

struct growth_signs growth_signs_of(const struct snapshot *snapshot, const struct process *process)
{
	struct growth_signs signs = {0};

	add_signs(&signs, snapshot, process, snapshot->findings);
	add_signs(&signs, snapshot, process, snapshot->early_growths);
	array_for_each(const struct holder, holder, snapshot->holders)
		signs.has_unmeasured |= holder->pid == process->pid &&
					holder->retained_bytes == UNKNOWN &&
					(signs.has_verdict || !signs.is_covered);
	return signs;
}
