/* What changed between the highest peaks of two runs. */
#pragma once

#include "model/comparison.h"

enum peak_aspect {
	PEAK_BY_ROLE,
	PEAK_BY_MODULE,
	PEAK_BY_LINE,
	PEAK_ASPECT_COUNT,
};

struct peak_change {
	char *name;
	s64 bytes[SIDE_COUNT]; /* UNKNOWN on a side where it is too small to be listed */
};

/* Returns the highest GPU peak of one side, including peaks at failures; or NULL. */
const struct peak *comparison_peak(const struct comparison *comparison, enum side side);
/*
 * A new array of struct peak_change, the largest change first, without what stayed the same. Both
 * sides must have a peak. It is empty unless both peaks were traced.
 */
GArray *comparison_peak_changes(const struct comparison *comparison, enum peak_aspect aspect);

extern const char *const peak_aspect_names[PEAK_ASPECT_COUNT];
