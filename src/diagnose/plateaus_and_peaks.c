/* Finds memory that is or was held without being a leak: plateaus, peaks and copied pages. */
#include "diagnose/cause_evidence.h"
#include "diagnose/unconfirmed_growth.h"
#include "model/censuses.h"
#include "model/frameworks.h"

static bool is_old_enough(const struct groups *groups, const struct subject *subject)
{
	return groups->now_s - subject->first_seen_s >= FIRST_VERDICT_S;
}

/*
 * Address space and a GPU cache's segments are held by design, so the pages and tensors in them are
 * reported instead.
 */
static bool is_worth_naming(const struct groups *groups, const struct group *group)
{
	if (group_is_cache_segments(group))
		return false;
	return group->key.layer != LAYER_MMAP || !(groups->layers & LAYER_BIT(LAYER_PAGES));
}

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
 * Pages can be seen to stop growing a moment before the heap blocks in them. Wait for the blocks,
 * whose line is more exact.
 */
static bool awaits_blocks(const struct group *pages, double level_bytes)
{
	for (const struct group *line = pages->key.subject->judged; line; line = line->next_judged)
		if (pages->key.layer == LAYER_PAGES && pages->key.role == ROLE_LIVE &&
		    line->key.scope == SCOPE_LINE && line->key.layer == LAYER_HEAP && line->trend &&
		    line->trend->rising && line->leak_since_s == 0 &&
		    (double)line->floor_bytes > level_bytes / MAJORITY_PARTS)
			return true;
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

static void consider_plateau(const struct groups *groups, const struct group *group,
			     const GArray *causes, GArray *seen)
{
	const struct history *history = &group->trend->history;
	bool holes = group->key.role == ROLE_FREED;
	double from_s = groups->now_s - SETTLED_S;
	double level_bytes = history_floor_since(history, from_s);
	double least_bytes = MAX(holes ? LEAST_HOLES_BYTES : LEAST_PLATEAU_BYTES,
				 group->key.subject->process.rss_bytes / NOTABLE_PARTS);
	double since_s = level_since_s(history, level_bytes, level_bytes / LEVEL_PARTS);

	if (level_bytes < least_bytes ||
	    gain_of_whole(group, from_s) < level_bytes / MAJORITY_PARTS ||
	    history_floor_since(history, groups->now_s - SETTLED_S / 3) >
		    level_bytes + level_bytes / LEVEL_PARTS ||
	    is_from_imports(group, since_s) || is_growing_cause(causes, group) ||
	    awaits_blocks(group, level_bytes))
		return;
	/*
	 * Pages whose faults went unseen may be an earlier part of growth that has no verdict yet.
	 */
	if (!group->stack->lead && !group->key.on_device &&
	    subject_has_begun_to_rise(group->key.subject))
		return;

	struct cause cause =
		cause_from_group(holes ? FINDING_FRAGMENTATION : FINDING_PLATEAU, group);

	cause.bytes = level_bytes;
	cause.since_s = since_s;
	g_array_append_val(seen, cause);
}

static void consider_spread_plateau(const struct groups *groups, const struct group *total,
				    const GArray *causes, GArray *seen)
{
	u32 count = seen->len;
	s64 named_bytes = 0;

	array_for_each(const struct cause, cause, seen)
		if (cause->layer == total->key.layer && cause->device == total->key.device)
			named_bytes += cause->bytes;
	array_for_each(const struct cause, cause, causes)
		if (cause->subject == total->key.subject)
			named_bytes += cause->bytes;
	if (named_bytes < total->floor_bytes / MINORITY_PARTS)
		consider_plateau(groups, total, causes, seen);
	if (seen->len > count)
		g_array_index(seen, struct cause, count).spread =
			total->largest_bytes < total->bytes / MAJORITY_PARTS;
}

static bool may_be_plateau(const struct groups *groups, const struct group *group)
{
	return group->floor_bytes >= LEAST_PLATEAU_BYTES && group->trend && !group->trend->rising &&
	       group->trend->suspected_s == 0 && !group->steepest && is_worth_naming(groups, group);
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

void find_plateaus(const struct groups *groups, const struct snapshot *sample,
		   struct subject *subject, GArray *causes)
{
	if (!is_old_enough(groups, subject))
		return;

	g_autoptr(GArray) seen = array_new(struct cause);

	for (struct group *group = subject->judged; group; group = group->next_judged) {
		enum scope scope = group->key.role == ROLE_FREED ? SCOPE_TOTAL : SCOPE_LINE;

		if ((group->key.role == ROLE_LIVE || group->key.role == ROLE_FREED) &&
		    group->key.scope == scope && may_be_plateau(groups, group))
			consider_plateau(groups, group, causes, seen);
	}
	for (struct group *group = subject->judged; group; group = group->next_judged)
		if (group->key.role == ROLE_LIVE && group->key.scope == SCOPE_TOTAL &&
		    may_be_plateau(groups, group))
			consider_spread_plateau(groups, group, causes, seen);
	u32 first = causes->len;

	causes_merge_layers(seen, causes);
	for (u32 i = first; i < causes->len; i++)
		ask_whether_free(sample, &g_array_index(causes, struct cause, i));
}

/* The bytes that a group held at its layer's high-water mark, and has freed at some time. */
static s64 passing_bytes(const struct group *group)
{
	return MIN(group->peak_bytes, group->fall_bytes);
}

static struct cause peak_cause(const struct group *total)
{
	struct cause cause = cause_from_group(FINDING_PEAK, total);
	const struct group *best = NULL;

	for (struct group *line = cause.subject->judged; line; line = line->next_judged)
		if (line->parent == total && (!best || passing_bytes(line) > passing_bytes(best)))
			best = line;
	cause.stack = best ? best->peak_stack : NULL;
	cause.memory = best ? best->peak_kind : MEMORY_PLAIN;
	cause.bytes = passing_bytes(total);
	cause.spread = !best || passing_bytes(best) < cause.bytes / MAJORITY_PARTS;
	cause.since_s = cause.subject->process.layers[cause.layer].peak_elapsed_s;
	return cause;
}

/*
 * Whether a peak is only the memory that each step of the job allocates and frees. That is reported
 * in `sample->peaks`, so it is no finding.
 */
static bool is_swing_of_steps(const struct snapshot *sample, const struct group *total)
{
	const struct device_state *device = subject_device(total->key.subject, total->key.device);

	array_for_each(const struct peak, peak, sample->peaks)
		if (peak->on_host && peak->pid == total->key.subject->process.pid &&
		    !total->key.on_device && passing_bytes(total) < BACKING_TIMES * peak->bytes)
			return true;
	return total->key.on_device && total->key.layer == LAYER_TENSOR && device &&
	       device->account.step_s > 0;
}

static bool is_notable_peak(const struct groups *groups, const struct snapshot *sample,
			    const struct group *total)
{
	struct subject *subject = total->key.subject;
	const struct group *pages = subject_total(groups, subject, LAYER_PAGES, ROLE_LIVE);
	const struct device_state *device =
		total->key.on_device ? subject_device(subject, total->key.device) : NULL;
	s64 bytes = passing_bytes(total);

	if (bytes < LEAST_PEAK_BYTES || !is_worth_naming(groups, total) ||
	    is_swing_of_steps(sample, total))
		return false;
	if (total->key.on_device || total->key.layer == LAYER_PINNED)
		return bytes >= total->peak_bytes / PEAK_PARTS &&
		       (!device || bytes >= device->account.device_total_bytes / NOTABLE_PARTS);
	/* Blocks that were never touched, or that reused resident pages, cost nothing more. */
	if ((groups->layers & LAYER_BIT(LAYER_PAGES)) &&
	    (!pages || pages->top_bytes < bytes / MINORITY_PARTS))
		return false;
	return bytes >= history_floor_since(&subject->resident.history, groups->now_s - RECENT_S) /
				PEAK_PARTS;
}

void find_peaks(const struct groups *groups, const struct snapshot *sample, struct subject *subject,
		GArray *causes)
{
	if (!is_old_enough(groups, subject) && !subject->process.exited)
		return;

	g_autoptr(GArray) seen = array_new(struct cause);

	for (struct group *total = subject->judged; total; total = total->next_judged) {
		if (total->key.scope != SCOPE_TOTAL || total->key.role != ROLE_LIVE ||
		    !is_notable_peak(groups, sample, total))
			continue;

		struct cause cause = peak_cause(total);

		g_array_append_val(seen, cause);
	}
	causes_merge_layers(seen, causes);
}

void find_copies(const struct groups *groups, struct subject *subject, GArray *causes)
{
	const struct copiers *family = &subject->family;
	double bytes = history_high_since(&family->copied, groups->now_s - RECENT_S, 0);

	if (bytes < MAX(LEAST_COPIED_BYTES, subject->process.rss_bytes / NOTABLE_PARTS) ||
	    groups->now_s - subject->first_seen_s < SETTLED_S)
		return;

	/*
	 * Each short-lived worker gains copy-on-write pages fast while the sum over all workers
	 * stays flat, so that sum limits the rate.
	 */
	double bytes_per_s =
		MIN(family->bytes_per_s,
		    COPY_RATE_TIMES * history_rate(&family->copied, groups->now_s - 2 * RECENT_S));
	bool growing = bytes_per_s * RECENT_S > MAX(LEAST_RISE_BYTES, bytes / COPY_GROWTH_PARTS) &&
		       history_fall_since(&family->copied, groups->now_s - RECENT_S) <
			       bytes / MAJORITY_PARTS;

	/*
	 * Page scans of many forked processes come seconds apart, so at first no rate may be known.
	 */
	if (!growing && groups->now_s - subject->first_seen_s < FIRST_VERDICT_S &&
	    !subject->process.exited)
		return;
	struct cause cause = {
		.kind = FINDING_COPY_ON_WRITE,
		.layer = LAYER_PAGES,
		.memory = MEMORY_COPY_ON_WRITE,
		.role = ROLE_COPIED,
		.subject = subject,
		.pid = groups_subject(groups, family->pid) ? family->pid : subject->process.pid,
		.device = UNKNOWN,
		.stack = family->stack,
		.bytes = bytes,
		.bytes_per_s = growing ? bytes_per_s : 0,
		.resident_bytes_per_s = growing ? bytes_per_s : 0,
		.since_s = history_start_s(&family->copied),
		.other_processes = MAX(family->workers, 1) - 1,
	};

	g_array_append_val(causes, cause);
}
