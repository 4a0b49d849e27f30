/*
 * Leaks on a GPU. The floor of a device's tensors, or of its other driver memory, is known at any
 * pace and says whether there is a leak. Rows only say where, and may take longer to do so.
 */
#include "diagnose/causes.h"

static bool is_in_same_place(const struct cause *a, const struct cause *b)
{
	return a->subject == b->subject && a->on_device == b->on_device && a->device == b->device &&
	       a->layer == b->layer;
}

/* What a line gains while the floor of `whole` climbs, or 0 if there is too little to say. */
static double line_rate(const struct group *line, const struct cause *whole)
{
	if (line->key.scope != SCOPE_LINE || line->key.layer != whole->layer ||
	    !line->key.on_device || line->key.device != whole->device || !line->stack->lead)
		return 0;
	if (line->key.role == ROLE_SURVIVOR)
		return line->count >= MIN(LEAST_SURVIVORS, line->parent->count)
			       ? line->surviving_bytes_per_s
			       : 0;
	if (!line->trend || group_is_cache_segments(line))
		return 0;
	const struct history *history = &line->trend->history;
	double from_s = MAX(whole->climb.from_s, history_start_s(history));
	struct thirds floors = history_thirds(history, from_s);

	return floors.first_bytes < floors.middle_bytes && floors.middle_bytes < floors.last_bytes
		       ? history_rate(history, from_s)
		       : 0;
}

static void add_part(struct cause cause, const struct group *line, double fraction, GArray *seen)
{
	cause.stack = line->stack;
	cause.from_windows = line->key.role == ROLE_SURVIVOR;
	cause.bytes = (s64)((double)cause.bytes * fraction);
	cause.bytes_per_s *= fraction;
	g_array_append_val(seen, cause);
}

/* Divides a leak among the lines that account for it. False if none do. */
static bool name_lines(struct cause whole, GArray *seen)
{
	const struct group *first = whole.subject->judged, *fastest = NULL;
	double all_per_s = 0, major_per_s = 0;

	for (const struct group *line = first; line; line = line->next_judged) {
		all_per_s += line_rate(line, &whole);
		if (line_rate(line, &whole) > (fastest ? line_rate(fastest, &whole) : 0))
			fastest = line;
	}
	if (!fastest || all_per_s < whole.bytes_per_s / DEVICE_RATE_TIMES ||
	    all_per_s > whole.bytes_per_s * DEVICE_RATE_TIMES)
		return false;
	double least_per_s = all_per_s * LEAST_LINE_FRACTION;

	for (const struct group *line = first; line; line = line->next_judged)
		if (line_rate(line, &whole) >= least_per_s)
			major_per_s += line_rate(line, &whole);
	whole.spread = major_per_s < all_per_s / DEVICE_RATE_TIMES;
	if (whole.spread)
		add_part(whole, fastest, 1, seen);
	for (const struct group *line = first; line && !whole.spread; line = line->next_judged)
		if (line_rate(line, &whole) >= least_per_s)
			add_part(whole, line, line_rate(line, &whole) / major_per_s, seen);
	return true;
}

static void judge_floor(const struct device_floor *floor, struct cause cause, GArray *seen)
{
	const struct trend *trend = &floor->trend;
	double known_per_s = 0;

	cause.climb = trend->climb;
	cause.bytes_per_s = trend->climb.bytes_per_s;
	cause.bytes = (s64)MAX(device_floor_bytes(floor) - floor->base_bytes, 0);
	cause.since_s = floor->since_s;
	cause.seen_by = LAYER_BIT(cause.layer);
	array_for_each(const struct cause, other, seen)
		if (is_in_same_place(other, &cause))
			known_per_s += other->bytes_per_s;
	if (known_per_s >= cause.bytes_per_s / DEVICE_RATE_TIMES)
		return;
	/* What the rows have named so far is a small part of the whole, which replaces it. */
	for (u32 i = seen->len; i-- > 0;)
		if (is_in_same_place(&g_array_index(seen, struct cause, i), &cause))
			g_array_remove_index(seen, i);
	if (!name_lines(cause, seen))
		g_array_append_val(seen, cause);
}

bool driver_climb_is_real(const struct device_state *device, const struct climb *climb,
			  bool confirmed)
{
	/* NVML's total leaves out managed memory, wherever its pages are. */
	return !device->nvml.count || climb_shows_in(climb, &device->nvml, confirmed) ||
	       climb_shows_in(climb, &device->managed, confirmed);
}

void find_device_growth(const struct groups *groups, struct subject *subject, GArray *seen)
{
	array_for_each(const struct device_state, device, subject->devices) {
		struct cause cause = {
			.kind = FINDING_LEAK,
			.layer = LAYER_TENSOR,
			.subject = subject,
			.pid = subject->process.pid,
			.on_device = true,
			.device = device->account.device,
		};

		if (device->tensors.trend.rising &&
		    (groups->no_probes ||
		     groups->layers & (LAYER_BIT(LAYER_TENSOR) | LAYER_BIT(LAYER_GPU))))
			judge_floor(&device->tensors, cause, seen);
		cause.layer = LAYER_GPU;
		if (device->driver.trend.rising &&
		    driver_climb_is_real(device, &device->driver.trend.climb, true))
			judge_floor(&device->driver, cause, seen);
	}
}
