/* A container's length over time, beside a finding's bytes, in constant memory. */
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
	double rise_time_s, longest_pause_s;
	double mean_length, mean_bytes, length_spread, bytes_spread, joint_spread;
};

void holder_trend_add(struct holder_trend *trend, struct holder_point point);
/* It has risen again and again, has kept what it gained, and has not stopped. */
bool holder_trend_is_growing(const struct holder_trend *trend);
/* Not yet growing, but a little more time may show that it is. */
bool holder_trend_is_promising(const struct holder_trend *trend);
/* Of length with bytes, from -1 to 1; zero if either has not changed. */
double holder_trend_correlation(const struct holder_trend *trend);
