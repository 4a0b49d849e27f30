/* Statistics on how a container's length follows the size of a leak, kept in constant memory. */
#pragma once

#include "base/base.h"

struct holder_point {
	double time_s;
	s64 length, bytes;
};

struct holder_trend {
	struct holder_point first, last;
	u32 point_count, rise_count; /* a rise is a length higher than any before */
	s64 high, deepest_drop;
	/* The gain counts from here, since the first point may be at the peak of a step. */
	s64 least_bytes;
	double rise_time_s, longest_pause_s;
	double mean_length, mean_bytes, length_spread, bytes_spread, joint_spread;
};

void holder_trend_add(struct holder_trend *trend, struct holder_point point);
/* Whether the length has risen repeatedly, has kept its gain, and is still rising. */
bool holder_trend_is_growing(const struct holder_trend *trend);
/* Whether the length is rising, but has too few readings or new highs yet to count as growing. */
bool holder_trend_is_promising(const struct holder_trend *trend);
/* The correlation of length with bytes, from -1 to 1; zero if either has not changed. */
double holder_trend_correlation(const struct holder_trend *trend);
