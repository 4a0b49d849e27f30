/*
 * Finds memory that grew and has been level since. It is a rise that has stopped, so it is divided
 * among lines in the same way as one that goes on.
 */
#include "diagnose/cause_evidence.h"
#include "diagnose/unconfirmed_growth.h"
#include "model/censuses.h"
#include "model/frameworks.h"

static double gain_bytes(const struct history *history, double from_s)
{
	return history->count
		       ? history_floor_since(history, from_s) - history->points[0].floor_bytes
		       : 0;
}

/*
 * By how many bytes the process or GPU total that contains a group has grown; the group's own size
 * if there is no such total.
 */
static double gain_of_whole(const struct group *group, double from_s)
{
	const struct subject *subject = group->key.subject;
	const struct device_state *device = subject_device(subject, group->key.device);

	if (group->key.on_device && group->key.layer == LAYER_TENSOR && device &&
	    device->tensors.trend.history.count)
		return gain_bytes(&device->tensors.trend.history, from_s);
	if (group->key.on_device || group->key.layer == LAYER_PINNED)
		return group->bytes;
	return MAX(gain_bytes(&subject->unshared.history, from_s),
		   gain_bytes(&subject->resident.history, from_s));
}

static bool is_growing_cause(const GArray *causes, const struct group *group)
{
	array_for_each(const struct cause, cause, causes) {
		if (cause->subject != group->key.subject || cause->bytes_per_s <= 0)
			continue;
		/*
		 * A growing cause also covers pages whose faults were missed, and the host memory
		 * that comes with a leak on a GPU.
		 */
		if (cause->resident_bytes_per_s > 0 && !group->key.on_device &&
		    (!group->stack->lead ||
		     (cause->on_device && stack_is_in_framework(group->stack, FRAMEWORK_PYTORCH))))
			return true;
		if (same_line(cause->stack, group->stack) ||
		    same_line(cause->first_touch, group->stack) ||
		    (cause->kind == FINDING_FRAGMENTATION && group->key.role == ROLE_FREED))
			return true;
	}
	return false;
}

/*
 * Whether a group's memory comes from imports, which every Python program has. Pages with no stack
 * count too, if they stopped growing at about the time of the last import.
 */
static bool is_from_imports(const struct group *group, double since_s)
{
	const struct phase_sums *phases = &group->key.subject->phases;

	if (group->key.on_device || group->key.role == ROLE_FREED || phases->runs_in_import)
		return false;
	return group->stack->lead
		       ? stack_phase(group->stack, NULL) == PHASE_IMPORTING
		       : phases->imported_s > 0 && since_s <= phases->imported_s + RECENT_S;
}

static double level_start_s(const struct group *group, double bytes)
{
	return level_since_s(&group->trend->history, bytes, bytes / LEVEL_PARTS);
}

/* The bytes that a group has gained and kept; 0 if it may still be growing. */
static double level_bytes(const struct groups *groups, const struct group *group)
{
	if (!group || !group->trend || group->leak_since_s > 0 || group->steepest ||
	    (group->trend->suspected_s > 0 && !group->trend->rising))
		return 0;
	const struct history *history = &group->trend->history;
	double from_s = groups->now_s - SETTLED_S, bytes = history_floor_since(history, from_s);

	return gain_of_whole(group, from_s) >= bytes / MAJORITY_PARTS &&
			       history_floor_since(history, groups->now_s - SETTLED_S / 3) <=
				       bytes + bytes / LEVEL_PARTS
		       ? bytes
		       : 0;
}

/* A line's mean rate over the whole watch, if it has levelled off. */
static double level_rate(const struct groups *groups, const struct rise *rise,
			 const struct group *line)
{
	return line->key.role == ROLE_LIVE && group_takes_memory(groups, line)
		       ? level_bytes(groups, line) / (groups->now_s - rise->climb.from_s)
		       : 0;
}

/*
 * Of the allocators, only glibc's has its free pages listed between censuses. For a library's own
 * allocator or another malloc, a census tells whether the pages are free.
 */
static void ask_whether_free(const struct snapshot *sample, struct cause *plateau)
{
	const struct census *census = censuses_find(sample, plateau->pid);
	bool is_of_malloc = plateau->layer == LAYER_PAGES && plateau->memory == MEMORY_HEAP;
	const struct census_owner *owner = evidence_free_owner(sample, plateau->pid, is_of_malloc);

	if ((plateau->memory != MEMORY_OWN_MAPPING && !is_of_malloc) || !census ||
	    census->elapsed_s < plateau->since_s || !owner ||
	    owner->host_bytes < plateau->bytes / MAJORITY_PARTS)
		return;
	plateau->kind = FINDING_FRAGMENTATION;
	plateau->owner = owner;
	plateau->bytes = MIN(plateau->bytes, owner->host_bytes);
}

/* Appends a cause for the group, if it is level, large and not yet explained. */
static void add_plateau(const struct groups *groups, const struct snapshot *sample,
			const struct group *group, GArray *causes)
{
	double bytes = level_bytes(groups, group);

	if (bytes == 0)
		return;
	bool is_free = group->key.role == ROLE_FREED;
	struct cause cause =
		cause_from_group(is_free ? FINDING_FRAGMENTATION : FINDING_PLATEAU, group);

	if (bytes < MAX(is_free ? LEAST_HOLES_BYTES : LEAST_PLATEAU_BYTES,
			cause.subject->process.rss_bytes / NOTABLE_PARTS))
		return;
	cause.bytes = (s64)bytes;
	cause.since_s = level_start_s(group, bytes);
	cause.spread = !is_free && group->key.scope == SCOPE_TOTAL &&
		       group->largest_bytes < group->bytes / MAJORITY_PARTS;
	/* Pages whose faults went unseen may be a part of growth that has no verdict yet. */
	if (is_from_imports(group, cause.since_s) || is_growing_cause(causes, group) ||
	    (!group->stack->lead && !cause.on_device && subject_has_begun_to_rise(cause.subject)))
		return;
	ask_whether_free(sample, &cause);
	g_array_append_val(causes, cause);
}

/*
 * Sets the mean rate of `rise` from the lines that have levelled off. Layers overlap, so only the
 * one that has most counts. Returns that layer's total, or NULL.
 */
static const struct group *measure(const struct groups *groups, struct rise *rise)
{
	double by_layer[LAYER_COUNT] = {0};
	const struct group *total = NULL;

	for (const struct group *line = rise->subject->judged; line; line = line->next_judged) {
		if (line->key.scope != SCOPE_LINE || !rise_has_group(rise, line))
			continue;
		by_layer[line->key.layer] += level_rate(groups, rise, line);
		if (by_layer[line->key.layer] > rise->bytes_per_s) {
			rise->bytes_per_s = by_layer[line->key.layer];
			total = line->parent;
		}
	}
	return total;
}

static void divide(const struct groups *groups, const struct snapshot *sample, struct rise rise,
		   GArray *causes)
{
	rise.climb.from_s = rise.subject->first_seen_s;
	const struct group *total = measure(groups, &rise);
	s64 named_bytes = 0;

	if (!total || total->floor_bytes < LEAST_PLATEAU_BYTES)
		return;
	g_autoptr(GArray) shares = lines_divide(groups, &rise, level_rate);

	array_for_each(const struct line_share, share, shares)
		if (share->line && share->line->key.scope == SCOPE_LINE)
			add_plateau(groups, sample, share->line, causes);
	array_for_each(const struct cause, cause, causes)
		named_bytes += cause->device == rise.device ? cause->bytes : 0;
	if (named_bytes < total->floor_bytes / MINORITY_PARTS && total->key.layer != LAYER_GPU)
		add_plateau(groups, sample, total, causes);
}

void find_plateaus(const struct groups *groups, const struct snapshot *sample,
		   struct subject *subject, GArray *causes)
{
	if (groups->now_s - subject->first_seen_s < FIRST_VERDICT_S)
		return;
	g_autoptr(GArray) places = rises_list_places(subject);

	array_for_each(const struct rise, place, places)
		divide(groups, sample, *place, causes);
	add_plateau(groups, sample, subject_total(groups, subject, LAYER_PAGES, ROLE_FREED),
		    causes);
}
