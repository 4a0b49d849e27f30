/* Picks the processes whose evidence is worth gathering early. */
#include "diagnose/unconfirmed_growth.h"

#include "diagnose/bounded_growth.h"
#include "diagnose/cgroup_growth.h"
#include "diagnose/holder_lookup.h"

/*
 * The probes see every minimum, so they can show growth that a polled counter hides when it swings
 * by more than the gain.
 */
static bool gains_under_swings(const struct subject *subject, double from_s)
{
	for (const struct group *total = subject->judged; total; total = total->next_judged) {
		if (total->key.scope != SCOPE_TOTAL || total->key.role != ROLE_LIVE ||
		    total->key.on_device || !total->trend)
			continue;
		const struct history *history = &total->trend->history;
		struct thirds floors =
			history_thirds(history, MAX(from_s, history_start_s(history)));
		double gain_bytes =
			history_floor_since(history, history_end_s(history) - LATEST_S) -
			floors.first_bytes;

		if (floors.first_bytes <= floors.middle_bytes &&
		    floors.middle_bytes <= floors.last_bytes &&
		    gain_bytes >= MAX(LEAST_TOTAL_RISE_BYTES,
				      LEAST_RISE_ERRORS * (double)total->error_bytes) &&
		    history_is_noisy(&subject->unshared.history, from_s, gain_bytes))
			return true;
	}
	return false;
}

/*
 * Only a flat minimum rules out growth. A minimum that rises in jumps is flat between two of them,
 * so several tests are combined. Pages that are copied on write raise only `resident`.
 */
bool subject_has_begun_to_rise(const struct subject *subject)
{
	double from_s = history_end_s(&subject->unshared.history) - RECENT_S;

	return !subject->process.exited &&
	       (counter_early_rate(&subject->unshared) > 0 || gains_under_swings(subject, from_s) ||
		!history_is_level(&subject->unshared.history, from_s) ||
		(subject->family.copied_bytes &&
		 !history_is_level(&subject->resident.history, from_s)));
}

/* Finds where the process grows fastest, and on which line. The rate is 0 if nothing grows. */
static struct cause early_cause(const struct groups *groups, struct subject *subject)
{
	struct cause cause = {.layer = LAYER_PAGES,
			      .pid = subject->process.pid,
			      .device = UNKNOWN,
			      .own_bytes_per_s = counter_early_rate(&subject->unshared)};
	double best_per_s = 0;

	array_for_each(const struct device_state, device, subject->devices) {
		if (device->tensors.rise_bytes_per_s <= cause.own_bytes_per_s)
			continue;
		cause.layer = LAYER_TENSOR;
		cause.on_device = true;
		cause.device = device->account.device;
		cause.own_bytes_per_s = device->tensors.rise_bytes_per_s;
	}
	for (const struct group *line = subject->judged; line; line = line->next_judged) {
		if (line->key.scope != SCOPE_LINE || line->key.layer != cause.layer ||
		    line->key.on_device != cause.on_device || !line->trend ||
		    group_rate(groups, line) <= best_per_s)
			continue;
		best_per_s = group_rate(groups, line);
		cause.stack = line->stack;
	}
	return cause;
}

/* Siblings that grow at the same line will share a finding, so only the first needs evidence. */
static bool is_spoken_for(const struct groups *groups, const struct snapshot *sample,
			  const GArray *causes, const struct subject *subject,
			  const struct stack *stack)
{
	array_for_each(const struct cause, cause, causes)
		if (cause->bytes_per_s > 0 && cause->kind != FINDING_COPY_ON_WRITE &&
		    !cause_is_unowned(cause) && cause->why != CAUSE_START_UP &&
		    (cause->subject == subject ||
		     (same_line(cause->stack, stack) &&
		      are_relatives(&cause->subject->process, &subject->process))))
			return true;
	array_for_each(const struct finding, other, sample->early_growths)
		if (same_line(other->stack, stack) && groups_subject(groups, other->pid) &&
		    are_relatives(&groups_subject(groups, other->pid)->process, &subject->process))
			return true;
	return false;
}

void early_growths_add(const struct groups *groups, const GArray *causes, struct snapshot *sample)
{
	g_autoptr(GPtrArray) subjects = groups_subjects(groups);

	pointers_for_each(struct subject, subject, subjects) {
		if (!subject->process.python || subject->process.exited ||
		    subject_is_starting(groups, subject, groups->now_s - LEVEL_S))
			continue;
		struct cause cause = early_cause(groups, subject);

		if (cause.own_bytes_per_s > 0)
			subject->rose_s = groups->now_s;
		if (!subject->rose_s || groups->now_s - subject->rose_s > SETTLED_S ||
		    is_spoken_for(groups, sample, causes, subject, cause.stack))
			continue;
		const struct holder *holder = holder_fastest(sample, cause.pid, cause.on_device);

		if (holder &&
		    holder_rate(holder, cause.on_device) < cause.own_bytes_per_s / MINORITY_PARTS)
			holder = NULL;
		struct finding early_growth = {
			.kind = FINDING_LEAK,
			.layer = cause.layer,
			.pid = cause.pid,
			.device = cause.device,
			.stack = cause.stack,
			.bytes = (s64)(cause.own_bytes_per_s * LEVEL_S),
			.holder = holder ? holder->name : NULL,
		};

		g_array_append_val(sample->early_growths, early_growth);
	}
}
