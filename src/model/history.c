/* Keeps the points of a history, and merges the older ones to make room. */
#include "model/history.h"

/* Merging old points leaves no gap wider than a point's age divided by this. */
#define AGE_PER_GAP 10
#define GROWTH_POINTS 16

void history_clear(struct history *history)
{
	g_free(history->points);
	*history = (struct history){0};
}

static void merge_point(struct point *kept, const struct point *later)
{
	float high_bytes = MAX(kept->high_bytes, later->high_bytes);

	if (later->floor_bytes <= kept->floor_bytes)
		*kept = *later;
	kept->high_bytes = high_bytes;
}

static void thin(struct history *history, double now_s)
{
	struct point *points = history->points;
	u32 first = history_index(history, now_s - HISTORY_HORIZON_S), kept = 0;

	for (u32 i = first; i < history->count; i++) {
		double next_s = i + 1 < history->count ? points[i + 1].time_s : now_s;

		if (kept >= 2 && next_s - points[kept - 2].time_s <= (now_s - next_s) / AGE_PER_GAP)
			merge_point(&points[kept - 1], &points[i]);
		else
			points[kept++] = points[i];
	}
	history->count = kept;
}

static void make_room(struct history *history, double now_s)
{
	thin(history, now_s);
	if (history->count + GROWTH_POINTS / 2 <= history->capacity)
		return;
	if (history->capacity < HISTORY_MAX_POINTS) {
		history->capacity += GROWTH_POINTS;
		history->points = g_renew(struct point, history->points, history->capacity);
	} else if (history->count == history->capacity) {
		merge_point(&history->points[0], &history->points[1]);
		history->count--;
		memmove(&history->points[1], &history->points[2],
			(history->count - 1) * sizeof(struct point));
	}
}

void history_add(struct history *history, double time_s, double floor_bytes, double high_bytes)
{
	if (history->count && time_s <= history_end_s(history))
		return;
	if (history->count == history->capacity)
		make_room(history, time_s);
	history->points[history->count++] = (struct point){time_s, floor_bytes, high_bytes};
}

double history_start_s(const struct history *history)
{
	return history->count ? history->points[0].time_s : 0;
}

double history_end_s(const struct history *history)
{
	return history->count ? history->points[history->count - 1].time_s : 0;
}

double history_latest(const struct history *history)
{
	return history->count ? history->points[history->count - 1].floor_bytes : 0;
}

u32 history_index(const struct history *history, double time_s)
{
	u32 low = 0, high = history->count ? history->count - 1 : 0;

	while (low < high) {
		u32 middle = (low + high) / 2;

		if (history->points[middle].time_s < time_s)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The latest of the lowest points between two times. The history must not be empty. */
static const struct point *lowest(const struct history *history, double from_s, double to_s)
{
	const struct point *end = history->points + history->count;
	const struct point *best = history->points + history_index(history, from_s);

	for (const struct point *point = best; point < end && point->time_s <= to_s; point++)
		if (point->floor_bytes <= best->floor_bytes)
			best = point;
	return best;
}

double history_floor(const struct history *history, double from_s, double to_s)
{
	return history->count ? lowest(history, from_s, to_s)->floor_bytes : 0;
}

double history_floor_since(const struct history *history, double from_s)
{
	return history_floor(history, from_s, history_end_s(history));
}

double history_high_since(const struct history *history, double from_s, double bytes_per_s)
{
	double end_s = history_end_s(history), high_bytes = history_latest(history);

	for (u32 i = history_index(history, from_s); i < history->count; i++) {
		const struct point *point = &history->points[i];

		high_bytes =
			MAX(high_bytes, point->high_bytes + bytes_per_s * (end_s - point->time_s));
	}
	return high_bytes;
}

double history_fall_since(const struct history *history, double from_s)
{
	double top_bytes = -G_MAXDOUBLE, fall_bytes = 0;

	for (u32 i = history_index(history, from_s); i < history->count; i++) {
		top_bytes = MAX(top_bytes, history->points[i].floor_bytes);
		fall_bytes = MAX(fall_bytes, top_bytes - history->points[i].floor_bytes);
	}
	return fall_bytes;
}

struct thirds history_thirds(const struct history *history, double from_s)
{
	double end_s = history_end_s(history), third_s = (end_s - from_s) / 3;

	return (struct thirds){
		history_floor(history, from_s, from_s + third_s),
		history_floor(history, from_s + third_s, end_s - third_s),
		history_floor(history, end_s - third_s, end_s),
	};
}

double history_rate(const struct history *history, double from_s)
{
	if (history->count < 2)
		return 0;
	from_s = history->points[MIN(history_index(history, from_s), history->count - 2)].time_s;

	double end_s = history_end_s(history), third_s = (end_s - from_s) / 3;
	const struct point *early = lowest(history, from_s, from_s + third_s);
	const struct point *late = lowest(history, end_s - third_s, end_s);

	return (late->floor_bytes - early->floor_bytes) /
	       MAX(late->time_s - early->time_s, 1.8 * third_s);
}
