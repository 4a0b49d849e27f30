#include "diagnose/survivors.h"

/* A window sees a few steps of a job at most, so the rate that it suggests is rough. */
#define RATE_TOLERANCE 3

static bool has_survivors(const struct group *line, const struct cause *cause)
{
	return line->key.scope == SCOPE_LINE && line->key.role == ROLE_SURVIVOR && line->bytes &&
	       line->key.on_device == cause->on_device &&
	       (!cause->on_device || line->key.device == cause->device);
}

/* Temporaries survive a window that is too short, but then on many lines and at any rate. */
static bool accounts_for(const struct group *line, const struct cause *cause)
{
	return line->stack->lead && line->bytes > line->parent->bytes / 2 &&
	       line->surviving_bytes_per_s > cause->bytes_per_s / RATE_TOLERANCE &&
	       line->surviving_bytes_per_s < cause->bytes_per_s * RATE_TOLERANCE;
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
	if (largest && cause->stack)
		cause->suspect = largest->stack;
	else if (largest)
		cause->stack = largest->stack;
}
