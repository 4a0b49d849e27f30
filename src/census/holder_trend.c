/*
 * Records a container's length over time, and measures how well it correlates with a leak's size.
 */
#include "census/holder_trend.h"

#include <math.h>

#define MIN_POINTS 6
#define MIN_RISES 3
/* The net gain must be this many times the deepest drop, which rules out queues that drain. */
#define MIN_GAIN_PER_DROP 3
/* Growth has stopped once a pause is this many times as long as the longest earlier pause. */
#define STOPPED_PAUSES 3
#define MIN_STOPPED_S 3.0

void holder_trend_add(struct holder_trend *trend, struct holder_point point)
{
	if (!trend->point_count++) {
		trend->first = point;
		trend->high = point.length;
		trend->least_bytes = point.bytes;
		trend->rise_time_s = point.time_s;
	}
	trend->last = point;
	trend->least_bytes = MIN(trend->least_bytes, point.bytes);
	trend->deepest_drop = MAX(trend->deepest_drop, trend->high - point.length);
	if (point.length > trend->high) {
		trend->longest_pause_s =
			MAX(trend->longest_pause_s, point.time_s - trend->rise_time_s);
		trend->rise_time_s = point.time_s;
		trend->high = point.length;
		trend->rise_count++;
	}
	/* Update the means and the sums of squares by Welford's online algorithm. */
	double length_step = (double)point.length - trend->mean_length;
	double bytes_step = (double)point.bytes - trend->mean_bytes;

	trend->mean_length += length_step / trend->point_count;
	trend->mean_bytes += bytes_step / trend->point_count;
	trend->length_spread += length_step * ((double)point.length - trend->mean_length);
	trend->bytes_spread += bytes_step * ((double)point.bytes - trend->mean_bytes);
	trend->joint_spread += length_step * ((double)point.bytes - trend->mean_bytes);
}

static bool keeps_rising(const struct holder_trend *trend)
{
	s64 gain = trend->last.length - trend->first.length;

	return gain > 0 && gain >= MIN_GAIN_PER_DROP * trend->deepest_drop &&
	       trend->last.time_s - trend->rise_time_s <=
		       MAX(STOPPED_PAUSES * trend->longest_pause_s, MIN_STOPPED_S);
}

bool holder_trend_is_growing(const struct holder_trend *trend)
{
	return trend->point_count >= MIN_POINTS && trend->rise_count >= MIN_RISES &&
	       keeps_rising(trend);
}

bool holder_trend_is_promising(const struct holder_trend *trend)
{
	return !holder_trend_is_growing(trend) && keeps_rising(trend);
}

double holder_trend_correlation(const struct holder_trend *trend)
{
	double scale = sqrt(trend->length_spread * trend->bytes_spread);

	return scale > 0 ? CLAMP(trend->joint_spread / scale, -1, 1) : 0;
}
