/* Finds memory that came and went, other than the tensors of a job's steps. */
#include "diagnose/allocating_lines.h"
#include "diagnose/causes.h"

/* The bytes that a group held at its layer's high-water mark, and has freed at some time. */
static s64 passing_bytes(const struct group *group)
{
	return MIN(group->peak_bytes, group->fall_bytes);
}

static struct cause peak_cause(const struct group *total)
{
	struct cause cause = cause_from_group(FINDING_PEAK, total);
	const struct group *best = NULL;

	for (struct group *line = cause.subject->judged; line; line = line->next_judged)
		if (line->parent == total && (!best || passing_bytes(line) > passing_bytes(best)))
			best = line;
	cause.stack = best ? best->peak_stack : NULL;
	cause.memory = best ? best->peak_kind : MEMORY_PLAIN;
	cause.bytes = passing_bytes(total);
	cause.spread = !best || passing_bytes(best) < cause.bytes / MAJORITY_PARTS;
	cause.since_s = cause.subject->process.layers[cause.layer].peak_elapsed_s;
	return cause;
}

/*
 * Whether a peak is only the memory that each step of the job allocates and frees. That is reported
 * in `sample->peaks`, so it is no finding.
 */
static bool is_swing_of_steps(const struct snapshot *sample, const struct group *total)
{
	const struct device_state *device = subject_device(total->key.subject, total->key.device);

	array_for_each(const struct peak, peak, sample->peaks)
		if (peak->on_host && peak->pid == total->key.subject->process.pid &&
		    !total->key.on_device && peak->bytes > passing_bytes(total) / MAJORITY_PARTS)
			return true;
	return total->key.on_device && total->key.layer == LAYER_TENSOR && device &&
	       device->account.step_s > 0;
}

static bool is_notable_peak(const struct groups *groups, const struct snapshot *sample,
			    const struct group *total)
{
	struct subject *subject = total->key.subject;
	const struct group *pages = subject_total(groups, subject, LAYER_PAGES, ROLE_LIVE);
	const struct device_state *device =
		total->key.on_device ? subject_device(subject, total->key.device) : NULL;
	s64 bytes = passing_bytes(total);

	if (bytes < LEAST_PEAK_BYTES || !group_takes_memory(groups, total) ||
	    is_swing_of_steps(sample, total))
		return false;
	if (total->key.on_device || total->key.layer == LAYER_PINNED)
		return bytes >= total->peak_bytes / PEAK_PARTS &&
		       (!device || bytes >= device->account.device_total_bytes / NOTABLE_PARTS);
	/* Blocks that were never touched, or that reused resident pages, cost nothing more. */
	if ((groups->layers & LAYER_BIT(LAYER_PAGES)) &&
	    (!pages || pages->top_bytes < bytes / MINORITY_PARTS))
		return false;
	return bytes >= history_floor_since(&subject->resident.history, groups->now_s - RECENT_S) /
				PEAK_PARTS;
}

/* Layers overlap, so this returns the one nearest to the program that saw most of the peak. */
static const struct group *choose_total(const struct groups *groups, const struct snapshot *sample,
					const struct rise *place)
{
	const struct group *by_layer[LAYER_COUNT] = {0};
	s64 most_bytes = 0;

	for (const struct group *total = place->subject->judged; total;
	     total = total->next_judged) {
		if (total->key.scope != SCOPE_TOTAL || total->key.role != ROLE_LIVE ||
		    !rise_has_group(place, total) || !is_notable_peak(groups, sample, total))
			continue;
		by_layer[total->key.layer] = total;
		most_bytes = MAX(most_bytes, passing_bytes(total));
	}
	for (size_t i = 0; i < G_N_ELEMENTS(nearest_first); i++) {
		const struct group *total = by_layer[nearest_first[i]];

		if (total && passing_bytes(total) >= most_bytes / MAJORITY_PARTS)
			return total;
	}
	return NULL;
}

void find_peaks(const struct groups *groups, const struct snapshot *sample, struct subject *subject,
		GArray *causes)
{
	if (groups->now_s - subject->first_seen_s < FIRST_VERDICT_S && !subject->process.exited)
		return;
	g_autoptr(GArray) places = rises_list_places(subject);

	array_for_each(const struct rise, place, places) {
		const struct group *total = choose_total(groups, sample, place);

		if (!total)
			continue;
		struct cause cause = peak_cause(total);

		g_array_append_val(causes, cause);
	}
}
