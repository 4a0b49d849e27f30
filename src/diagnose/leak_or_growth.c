/*
 * Decides between `leak` and `growth`, and holds a verdict back while evidence for its cause may be
 * about to come.
 */
#include "diagnose/leak_or_growth.h"

#include "diagnose/bounded_growth.h"
#include "diagnose/library_buffers.h"

/*
 * A library's own allocator takes new pages for a while as it finds places for temporaries, and a
 * census cannot tell its free bytes from its live ones. So only large growth that continues shows a
 * leak.
 */
static bool may_be_settling(const struct groups *groups, const struct cause *cause)
{
	const struct group *pages = subject_total(groups, cause->subject, LAYER_PAGES, ROLE_LIVE);

	if (cause->layer != LAYER_PAGES || cause->memory != MEMORY_OWN_MAPPING || !pages)
		return false;
	bool is_small = cause->climb.top_bytes - cause->climb.base_bytes <
			(double)pages->fall_bytes / MAJORITY_PARTS;
	bool has_slowed = history_rate(&cause->subject->unshared.history,
				       groups->now_s - EVIDENCE_PATIENCE_S) <
			  cause->own_bytes_per_s / MINORITY_PARTS;

	return is_small || has_slowed;
}

static bool awaits_evidence(const struct groups *groups, const struct cause *cause)
{
	const struct subject *subject = cause->subject;
	double waited_s = groups->now_s - subject->judged_s;
	/* What looks like fragmentation may still turn out to be the smaller part of a leak. */
	bool is_explained = cause->why == CAUSE_ALLOCATOR
				    ? cause->holder && cause->evidence_per_s > 0
				    : cause->holder || cause->why;

	if (cause->holder && holder_is_unconfirmed(cause->holder))
		is_explained = false;
	/* A verdict that has been shown without its cause is not withdrawn to wait for one. */
	if (is_explained || subject->process.exited || cause->kind > FINDING_FRAGMENTATION ||
	    subject->has_shown_no_cause || waited_s >= LONGEST_PATIENCE_S)
		return false;
	bool awaits_census = waited_s < EVIDENCE_PATIENCE_S ||
			     subject->census_history.awaits_weighing ||
			     library_buffer_in(cause->stack);

	return (subject->process.seeks_evidence && awaits_census) || may_be_settling(groups, cause);
}

/*
 * Whether the findings explain so little of the process's growth that to call it `growth`, and not
 * `leak`, would mislead.
 */
static bool explains_too_little(const struct groups *groups, const GArray *causes,
				const struct cause *cause)
{
	const struct subject *subject = cause->subject;
	double found_per_s = 0;

	if (cause->kind != FINDING_GROWTH || cause->why == CAUSE_START_UP || cause->on_device ||
	    !subject || subject->process.exited ||
	    groups->now_s - subject->judged_s >= EVIDENCE_PATIENCE_S)
		return false;
	array_for_each(const struct cause, other, causes)
		if (other->subject == subject && !other->on_device)
			found_per_s += other->bytes_per_s;
	return found_per_s <
	       history_rate(&subject->unshared.history, cause->climb.from_s) / MINORITY_PARTS;
}

/*
 * Whether a higher-ranked cause of the same process still waits for its evidence. A lesser cause
 * must not be reported ahead of it.
 */
static bool follows_held(const GArray *causes, const struct cause *cause)
{
	for (const struct cause *other = (const void *)causes->data; other < cause; other++)
		if (other->is_held && other->subject == cause->subject)
			return true;
	return false;
}

/*
 * Notes when the wait for evidence began. A short lapse of the verdict does not restart the wait.
 */
static void note_verdict(struct subject *subject, double now_s)
{
	if (!subject->judged_s || now_s - subject->last_judged_s > SHORTEST_WINDOW_S) {
		subject->judged_s = now_s;
		subject->has_shown_no_cause = false;
	}
	subject->last_judged_s = now_s;
}

void causes_explain(const struct groups *groups, const struct snapshot *sample, GArray *causes)
{
	array_for_each(struct cause, cause, causes) {
		cause->is_unprobed = groups->no_probes;
		if (cause->is_unprobed || cause->awaits_line)
			cause->stack = NULL;
		if (cause->bytes_per_s <= 0)
			continue;
		if (cause->why != CAUSE_START_UP && cause->kind != FINDING_COPY_ON_WRITE)
			note_verdict(cause->subject, groups->now_s);
		cause_allow_for_holder(groups, sample, cause);
		cause->is_held = awaits_evidence(groups, cause) ||
				 explains_too_little(groups, causes, cause) ||
				 follows_held(causes, cause);
		if (cause->kind != FINDING_LEAK || cause->why)
			continue;
		cause->subject->has_shown_no_cause |= !cause->is_held;
		cause_allow_for_small_cache(sample, cause);
	}
}
