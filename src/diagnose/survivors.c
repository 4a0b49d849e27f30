/* Compares what survived windows with the growth of pages. */
#include "diagnose/survivors.h"

static bool is_mapped_directly(enum memory_kind kind)
{
	return kind == MEMORY_OWN_MAPPING || kind == MEMORY_THREAD_STACK || kind == MEMORY_SHARED;
}

/* Whoever happens to make malloc map more memory is no suspect. */
static bool could_hold(const struct group *line, const struct cause *cause)
{
	if (line->key.layer == LAYER_MMAP)
		return line->kind != MEMORY_HEAP &&
		       (cause->memory == line->kind ||
			(cause->memory == MEMORY_PLAIN && is_mapped_directly(line->kind)));
	return cause->memory == MEMORY_HEAP || cause->memory == MEMORY_PLAIN;
}

static bool has_survivors(const struct group *line, const struct cause *cause)
{
	return line->key.scope == SCOPE_LINE && line->key.role == ROLE_SURVIVOR && line->bytes &&
	       could_hold(line, cause) && line->key.on_device == cause->on_device &&
	       (!cause->on_device || line->key.device == cause->device);
}

/* Temporaries survive a window that is too short, but then on many lines and at any rate. */
static bool accounts_for(const struct group *line, const struct cause *cause)
{
	return line->stack->lead && line->bytes > line->parent->bytes / MAJORITY_PARTS &&
	       line->surviving_bytes_per_s > cause->bytes_per_s / WINDOW_RATE_TIMES &&
	       line->surviving_bytes_per_s < cause->bytes_per_s * WINDOW_RATE_TIMES;
}

bool survivors_claim(struct cause *cause)
{
	const struct group *keeper = NULL;

	for (struct group *line = cause->subject->judged; line; line = line->next_judged)
		if (has_survivors(line, cause) && accounts_for(line, cause) &&
		    (!keeper || line->key.layer == LAYER_TENSOR))
			keeper = line;
	if (!keeper)
		return false;
	if (!same_line(keeper->stack, cause->stack))
		cause->first_touch = cause->stack;
	cause->stack = keeper->stack;
	cause->seen_by |= LAYER_BIT(keeper->key.layer);
	cause->from_windows = true;
	cause->spread = false;
	return true;
}

void survivors_corroborate(struct cause *cause)
{
	const struct group *largest = NULL;

	for (struct group *line = cause->subject->judged; line; line = line->next_judged) {
		if (!has_survivors(line, cause))
			continue;
		if (same_line(line->stack, cause->stack)) {
			cause->seen_by |= LAYER_BIT(line->key.layer);
			return;
		}
		if (!largest || line->bytes > largest->bytes)
			largest = line;
	}
	if (largest && cause->stack && cause->stack->lead) {
		cause->suspect = largest->stack;
	} else if (largest) {
		cause->stack = largest->stack;
		cause->seen_by |= LAYER_BIT(largest->key.layer);
	}
}

/* What a line's pages gained in both of the last two thirds of the climb, or 0. */
static double steady_gain_bytes(const struct group *line, const struct cause *cause)
{
	if (line->key.scope != SCOPE_LINE || line->key.layer != LAYER_PAGES ||
	    line->key.role != ROLE_LIVE || line->kind != cause->memory || !line->trend ||
	    !line->stack->lead)
		return 0;
	struct thirds floors = history_thirds(&line->trend->history, cause->climb.from_s);

	return floors.first_bytes < floors.middle_bytes && floors.middle_bytes < floors.last_bytes
		       ? floors.last_bytes - floors.first_bytes
		       : 0;
}

void survivors_name_unseen(struct cause *cause)
{
	const struct group *best = NULL;
	double best_bytes = 0, all_bytes = 0;

	for (struct group *line = cause->subject->judged; line; line = line->next_judged) {
		double bytes = steady_gain_bytes(line, cause);

		all_bytes += bytes;
		if (bytes > best_bytes) {
			best_bytes = bytes;
			best = line;
		}
	}
	if (best && best_bytes > all_bytes / MAJORITY_PARTS &&
	    best_bytes > cause->bytes * LEAST_SEEN_FRACTION)
		cause->stack = best->stack;
	else
		survivors_corroborate(cause);
}
