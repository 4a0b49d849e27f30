/*
 * Finds which of a process's totals grow. The counter of a total shows whether it rises, and how
 * fast. The probes count exactly, so they see slow growth sooner when usage swings widely. A
 * growing stack or line is therefore enough, if the counter rose along with it.
 */
#include "diagnose/growing_totals.h"

#define HOST_LAYERS (LAYER_BIT(LAYER_HEAP) | LAYER_BIT(LAYER_MMAP) | LAYER_BIT(LAYER_PAGES))
#define DEVICE_LAYERS (LAYER_BIT(LAYER_TENSOR) | LAYER_BIT(LAYER_GPU))

static const struct history *total_history(const struct group *group)
{
	while (group->parent)
		group = group->parent;
	return group->trend ? &group->trend->history : NULL;
}

static bool shows_in_resident(const struct subject *subject, const struct climb *climb,
			      bool confirmed)
{
	return climb_shows_in(climb, &subject->unshared.history, confirmed) ||
	       climb_shows_in(climb, &subject->resident.history, confirmed);
}

/*
 * Whether the process's memory counter shows that growth has stopped. A size that is estimated by
 * sampling grows in rare jumps, so it shows the stop later than the counter does.
 */
static bool has_stood_still(const struct subject *subject, const struct climb *climb)
{
	const struct trend *counter = &subject->unshared;
	double from_s = counter->climb.to_s, span_s = history_end_s(&counter->history) - from_s;
	double range_bytes = history_high_since(&counter->history, from_s, 0) -
			     history_floor_since(&counter->history, from_s);

	return !counter->rising && counter->climb.bytes_per_s > 0 && from_s > climb->from_s &&
	       range_bytes < counter->climb.bytes_per_s * span_s / MAJORITY_PARTS &&
	       history_is_level(&counter->history, from_s + LEVEL_S);
}

/*
 * Whether NVML's total confirms the growth of driver blocks, which are counted only from attach.
 * That total leaves out managed memory, so managed memory is checked separately.
 */
static bool shows_in_driver(const struct device_state *device, const struct climb *climb,
			    bool confirmed)
{
	return !device->nvml.count || climb_shows_in(climb, &device->nvml, confirmed) ||
	       climb_shows_in(climb, &device->managed, confirmed);
}

static bool shows_on_device(const struct group *group, const struct climb *climb, bool confirmed)
{
	const struct device_state *device = subject_device(group->key.subject, group->key.device);

	if (!device)
		return true;
	if (group->key.layer == LAYER_TENSOR)
		return !device->tensors.trend.history.count ||
		       climb_shows_in(climb, &device->tensors.trend.history, confirmed);
	return !group_is_cache_segments(group) && shows_in_driver(device, climb, confirmed);
}

/* Blocks that nobody touches raise the committed address space, and little else. */
static bool shows_in_address_space(const struct groups *groups, const struct subject *subject,
				   const struct climb *climb, bool confirmed)
{
	return climb_shows_in(climb, &groups->committed, confirmed) &&
	       (!subject->mapped.count || climb_shows_in(climb, &subject->mapped, confirmed));
}

/* The driver locks the pages of these layers in memory, whichever kernel counter includes them. */
static bool is_driver_layer(enum layer layer)
{
	return layer == LAYER_PINNED || layer == LAYER_GPU;
}

/*
 * The probes count only blocks allocated since attach, so their sums also rise when new blocks
 * replace old ones. A counter of the total must confirm the growth.
 */
static bool is_confirmed_by_counter(const struct groups *groups, const struct group *group)
{
	const struct subject *subject = group->key.subject;
	const struct history *total = total_history(group);
	const struct climb *climb = &group->trend->climb;
	bool confirmed = group->leak_since_s > 0;
	enum layer layer = group->key.layer;
	bool total_rises = total && climb_shows_in(climb, total, confirmed);

	if (group->key.on_device)
		return total_rises && shows_on_device(group, climb, confirmed);
	if (is_driver_layer(layer))
		return total_rises;
	if (shows_in_resident(subject, climb, confirmed))
		return (total_rises || layer != LAYER_PAGES) && !has_stood_still(subject, climb);
	if (layer == LAYER_PAGES || group->key.role == ROLE_BACKING || !total_rises)
		return false;
	if (shows_in_address_space(groups, subject, climb, confirmed))
		return true;
	return layer != LAYER_MMAP &&
	       history_floor_since(total, climb->from_s) > subject->older_bytes[layer];
}

static bool can_leak(const struct groups *groups, const struct group *group)
{
	if (group->key.role == ROLE_BACKING)
		return !(groups->layers & LAYER_BIT(LAYER_PAGES));
	return group->key.role == ROLE_LIVE || group->key.role == ROLE_FREED;
}

static void confirm_groups(const struct groups *groups, struct subject *subject)
{
	for (struct group *group = subject->judged; group; group = group->next_judged) {
		if (!group->trend || !group->trend->rising || !can_leak(groups, group) ||
		    !is_confirmed_by_counter(groups, group)) {
			group->leak_since_s = 0;
			continue;
		}
		if (group->leak_since_s == 0)
			group->leak_since_s = groups->now_s;
		group->is_untouched = !group->key.on_device && !is_driver_layer(group->key.layer) &&
				      !shows_in_resident(subject, &group->trend->climb, true);

		struct group *parent = group->parent;
		double bytes_per_s = group->trend->climb.bytes_per_s;

		if (!parent)
			continue;
		parent->leaking_bytes_per_s += bytes_per_s;
		if (!parent->steepest || bytes_per_s > parent->steepest->trend->climb.bytes_per_s)
			parent->steepest = group;
	}
}

double line_confirmed_rate(const struct group *line)
{
	return line->leak_since_s > 0 ? line->trend->climb.bytes_per_s : line->leaking_bytes_per_s;
}

static enum place place_of(const struct group *group)
{
	const struct group *judged = group->leak_since_s > 0 ? group : group->steepest;

	if (group->key.on_device)
		return group->key.layer == LAYER_TENSOR ? PLACE_TENSORS : PLACE_DRIVER;
	return judged && judged->is_untouched ? PLACE_UNTOUCHED : PLACE_HOST;
}

bool rise_has_group(const struct rise *rise, const struct group *group)
{
	return place_of(group) == rise->place && group->key.device == rise->device;
}

static void measure(struct rise *rise, const struct trend *trend, double bytes_per_s)
{
	rise->climb = trend->climb;
	rise->bytes_per_s = bytes_per_s;
	rise->bytes = trend_gain_bytes(trend) * bytes_per_s / trend->climb.bytes_per_s;
	rise->since_s = trend->since_s;
}

/* Layers overlap, so the rate of growth is that of the layer that gains most. */
static void measure_by_rows(struct rise *rise)
{
	double lines_per_s[LAYER_COUNT] = {0}, totals_per_s[LAYER_COUNT] = {0}, most_per_s = 0;
	const struct group *fastest = NULL;

	for (const struct group *group = rise->subject->judged; group; group = group->next_judged) {
		enum layer layer = group->key.layer;

		if (!rise_has_group(rise, group))
			continue;
		/* The gpu layer's total is not used, since it includes the framework's cache. */
		bool is_total = group->key.scope == SCOPE_TOTAL && layer != LAYER_GPU;

		if (group->key.scope == SCOPE_LINE)
			lines_per_s[layer] += line_confirmed_rate(group);
		if (group->leak_since_s == 0 || (group->key.scope == SCOPE_TOTAL && !is_total))
			continue;
		totals_per_s[layer] += is_total ? group->trend->climb.bytes_per_s : 0;
		if (!fastest || group->trend->climb.bytes_per_s > fastest->trend->climb.bytes_per_s)
			fastest = group;
	}
	if (!fastest)
		return;
	for (int layer = 0; layer < LAYER_COUNT; layer++)
		most_per_s = MAX(most_per_s, MAX(lines_per_s[layer], totals_per_s[layer]));
	/* Blocks are often larger than the part of them that is touched. */
	double resident_per_s = subject_resident_rate(rise->subject, fastest->trend->climb.from_s);

	if (rise->place == PLACE_HOST && !is_driver_layer(fastest->key.layer) && resident_per_s > 0)
		most_per_s = MIN(most_per_s, resident_per_s);
	measure(rise, fastest->trend, most_per_s);
}

/* Returns the history of the counter that measures the total `rise`; NULL unless it is growing. */
static const struct trend *rising_counter(const struct groups *groups, const struct rise *rise)
{
	const struct subject *subject = rise->subject;
	const struct device_state *device = subject_device(subject, rise->device);

	if (rise->place == PLACE_HOST)
		return groups->layers & HOST_LAYERS && subject->unshared.rising &&
				       subject->resident.rising
			       ? &subject->unshared
			       : NULL;
	if (rise->place == PLACE_UNTOUCHED || !device)
		return NULL;
	if (rise->place == PLACE_TENSORS)
		return device->tensors.trend.rising &&
				       (groups->no_probes || groups->layers & DEVICE_LAYERS)
			       ? &device->tensors.trend
			       : NULL;
	return device->driver.trend.rising &&
			       shows_in_driver(device, &device->driver.trend.climb, true)
		       ? &device->driver.trend
		       : NULL;
}

/* A counter's growth may begin with imports. Once they are long over, only later growth counts. */
static void leave_out_start_up(const struct groups *groups, const struct history *counter,
			       struct rise *rise)
{
	double from_s = rise->subject->phases.start_up_s;
	double bytes_per_s = history_rate(counter, from_s);

	if (from_s <= rise->climb.from_s || groups->now_s - from_s < FIRST_VERDICT_S ||
	    bytes_per_s >= rise->bytes_per_s)
		return;
	rise->climb.from_s = from_s;
	rise->climb.base_bytes = history_floor_since(counter, from_s);
	rise->bytes_per_s =
		rose_in_steps(counter, from_s, LEAST_TOTAL_RISE_BYTES) ? bytes_per_s : 0;
	rise->bytes = rise->bytes_per_s * (groups->now_s - from_s);
	rise->climb.to_s = groups->now_s;
	rise->climb.top_bytes =
		history_floor_since(counter, groups->now_s - (groups->now_s - from_s) / SLICES);
}

static void consider(const struct groups *groups, struct rise rise, GArray *rises)
{
	const struct trend *counter = rising_counter(groups, &rise);
	struct rise by_counter = rise;

	measure_by_rows(&rise);
	if (counter) {
		measure(&by_counter, counter, counter->climb.bytes_per_s);
		leave_out_start_up(groups, &counter->history, &by_counter);
	}
	if (by_counter.bytes_per_s > 0)
		rise = by_counter;
	if (rise.bytes_per_s > 0)
		g_array_append_val(rises, rise);
}

static void add_place(GArray *places, struct rise place)
{
	array_for_each(const struct rise, known, places)
		if (known->place == place.place && known->device == place.device)
			return;
	g_array_append_val(places, place);
}

GArray *rises_list_places(struct subject *subject)
{
	GArray *places = array_new(struct rise);

	add_place(places, (struct rise){subject, PLACE_HOST, .device = UNKNOWN});
	array_for_each(const struct device_state, device, subject->devices)
		for (enum place place = PLACE_TENSORS; place <= PLACE_DRIVER; place++)
			add_place(places,
				  (struct rise){subject, place, .device = device->account.device});
	for (const struct group *group = subject->judged; group; group = group->next_judged)
		add_place(places,
			  (struct rise){subject, place_of(group), .device = group->key.device});
	return places;
}

GArray *rises_find(const struct groups *groups, struct subject *subject)
{
	confirm_groups(groups, subject);
	g_autoptr(GArray) places = rises_list_places(subject);
	GArray *rises = array_new(struct rise);

	array_for_each(const struct rise, place, places)
		consider(groups, *place, rises);
	return rises;
}
