/* What keeps growing: leaks, and fragmentation. */
#include "diagnose/causes.h"
#include "diagnose/survivors.h"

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

/* Absolute counts include what predates attach, so they tell growth from turnover. */
static bool shows_on_device(const struct group *group, const struct climb *climb, bool confirmed)
{
	const struct device_state *device = subject_device(group->key.subject, group->key.device);

	if (!device)
		return true;
	if (group->key.layer == LAYER_TENSOR)
		return !device->tensors.trend.history.count ||
		       climb_shows_in(climb, &device->tensors.trend.history, confirmed);
	return !group_is_cache_segments(group) && driver_climb_is_real(device, climb, confirmed);
}

/* Blocks that nobody touches raise the committed address space, and little else. */
static bool shows_in_address_space(const struct groups *groups, const struct subject *subject,
				   const struct climb *climb, bool confirmed)
{
	return climb_shows_in(climb, &groups->committed, confirmed) &&
	       (!subject->mapped.count || climb_shows_in(climb, &subject->mapped, confirmed));
}

/* Rows count only what is newer than attach, so they also rise when new replaces old. */
static bool is_real_growth(const struct groups *groups, const struct group *group)
{
	const struct subject *subject = group->key.subject;
	const struct history *total = total_history(group);
	const struct climb *climb = &group->trend->climb;
	bool confirmed = group->leak_since_s > 0;
	enum layer layer = group->key.layer;
	bool total_rises = total && climb_shows_in(climb, total, confirmed);

	if (group->key.on_device)
		return total_rises && shows_on_device(group, climb, confirmed);
	if (layer == LAYER_PINNED || layer == LAYER_GPU)
		return total_rises;
	if (shows_in_resident(subject, climb, confirmed))
		return total_rises || layer != LAYER_PAGES;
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

static void confirm_leaks(const struct groups *groups, struct subject *subject)
{
	for (struct group *group = subject->judged; group; group = group->next_judged) {
		if (!group->trend || !group->trend->rising || !can_leak(groups, group) ||
		    !is_real_growth(groups, group)) {
			group->leak_since_s = 0;
			continue;
		}
		if (group->leak_since_s == 0)
			group->leak_since_s = groups->now_s;

		struct group *parent = group->parent;
		double bytes_per_s = group->trend->climb.bytes_per_s;

		if (!parent)
			continue;
		parent->leaking_bytes_per_s += bytes_per_s;
		if (!parent->steepest || bytes_per_s > parent->steepest->trend->climb.bytes_per_s)
			parent->steepest = group;
	}
}

/* The member that gained most since `from_s`. The largest may be old and level. */
static const struct group *fastest_member(const struct group *parent, double from_s)
{
	const struct group *best = parent;
	double best_bytes_per_s = 0;

	for (struct group *group = parent->key.subject->judged; group; group = group->next_judged) {
		if (group->parent != parent || !group->trend)
			continue;

		struct thirds floors = history_thirds(&group->trend->history, from_s);

		if (floors.last_bytes - floors.first_bytes > best_bytes_per_s) {
			best_bytes_per_s = floors.last_bytes - floors.first_bytes;
			best = group;
		}
	}
	return best;
}

/* `judged` is the group whose climb is the evidence: `group` itself, or one of its stacks. */
static struct cause growing_cause(const struct group *group, const struct group *judged)
{
	bool freed = group->key.role == ROLE_FREED;
	struct cause cause = cause_from_group(freed ? FINDING_FRAGMENTATION : FINDING_LEAK, judged);
	const struct group *source = group;

	cause.climb = judged->trend->climb;
	cause.since_s = judged->leak_since_s;
	cause.bytes_per_s = judged == group ? cause.climb.bytes_per_s : group->leaking_bytes_per_s;
	if (cause.climb.noisy)
		cause.bytes = MIN(cause.bytes,
				  cause.climb.top_bytes +
					  cause.bytes_per_s *
						  (cause.climb.to_s - cause.climb.from_s) / SLICES);
	if (source->key.scope == SCOPE_TOTAL)
		source = fastest_member(source, cause.climb.from_s);
	source = source->steepest ?: fastest_member(source, cause.climb.from_s);
	cause.stack = source->stack;
	/* A stack that is most of the growth knows its kind better than all that the line holds. */
	if (source->trend && history_rate(&source->trend->history, cause.climb.from_s) >
				     cause.bytes_per_s / MAJORITY_PARTS)
		cause.memory = source->kind;
	cause.untouched = !cause.on_device && cause.layer != LAYER_PINNED &&
			  cause.layer != LAYER_GPU &&
			  !shows_in_resident(cause.subject, &cause.climb, true);
	return cause;
}

static double rate_of_lines(const GArray *seen, const struct group *total)
{
	double bytes_per_s = 0;

	array_for_each(const struct cause, cause, seen)
		if (cause->layer == total->key.layer && cause->role == total->key.role &&
		    cause->on_device == total->key.on_device && cause->device == total->key.device)
			bytes_per_s += cause->bytes_per_s;
	return bytes_per_s;
}

static void collect_lines(struct subject *subject, GArray *seen)
{
	for (struct group *group = subject->judged; group; group = group->next_judged) {
		if (group->key.scope != SCOPE_LINE || (!group->leak_since_s && !group->steepest))
			continue;
		/* Which line once touched a hole matters less than that there are holes. */
		if (group->key.role == ROLE_FREED && group->parent->leak_since_s > 0)
			continue;

		struct cause cause =
			growing_cause(group, group->leak_since_s > 0 ? group : group->steepest);

		g_array_append_val(seen, cause);
	}
}

/* Growth that is spread over many lines shows in the total alone. */
static void collect_totals(struct subject *subject, GArray *seen)
{
	for (struct group *total = subject->judged; total; total = total->next_judged) {
		if (total->key.scope != SCOPE_TOTAL || total->leak_since_s == 0 ||
		    rate_of_lines(seen, total) >= total->trend->climb.bytes_per_s / MAJORITY_PARTS)
			continue;

		struct cause cause = growing_cause(total, total);
		const struct group *line = fastest_member(total, cause.climb.from_s);

		cause.spread =
			line == total || history_rate(&line->trend->history, cause.climb.from_s) <
						 cause.bytes_per_s / MAJORITY_PARTS;
		g_array_append_val(seen, cause);
	}
}

static bool is_allocator_line(const struct group *group)
{
	return group->key.scope == SCOPE_LINE && group->key.role == ROLE_LIVE &&
	       !group->key.on_device && group->key.layer != LAYER_PAGES && group->trend;
}

/* An allocator layer may have begun later than the pages, and have no verdict of its own yet. */
static void ask_allocators(const struct groups *groups, const struct cause *pages, GArray *seen)
{
	for (struct group *line = pages->subject->judged; line; line = line->next_judged) {
		if (!is_allocator_line(line) || line->leak_since_s > 0 || line->steepest)
			continue;

		const struct history *history = &line->trend->history;
		double from_s = MAX(pages->climb.from_s, history_start_s(history));
		double third_s = (groups->now_s - from_s) / 3;
		double least_bytes = pages->bytes_per_s * third_s / MAJORITY_PARTS;
		struct thirds floors = history_thirds(history, from_s);

		if (third_s < LEAST_THIRD_S ||
		    floors.middle_bytes - floors.first_bytes < least_bytes ||
		    floors.last_bytes - floors.middle_bytes < least_bytes ||
		    floors.last_bytes - floors.first_bytes > MOST_BLOCK_GAIN_TIMES * least_bytes)
			continue;

		struct cause cause = cause_from_group(FINDING_LEAK, line);

		cause.stack = fastest_member(line, from_s)->stack;
		cause.bytes_per_s = history_rate(history, from_s);
		cause.climb = pages->climb;
		cause.since_s = pages->since_s;
		g_array_append_val(seen, cause);
	}
}

static double host_rate(const struct groups *groups, const struct cause *cause, enum layer layer,
			enum role role)
{
	const struct group *total = subject_total(groups, cause->subject, layer, role);

	return total && total->trend ? history_rate(&total->trend->history, cause->climb.from_s)
				     : 0;
}

/* Heap pages grow and live blocks do not: either holes, or old blocks that are filling up. */
static void explain_pages_without_blocks(const struct groups *groups, struct cause *cause)
{
	const struct process *process = &cause->subject->process;
	const struct group *blocks = subject_total(groups, cause->subject, LAYER_HEAP, ROLE_LIVE);
	const struct group *backing =
		subject_total(groups, cause->subject, LAYER_MMAP, ROLE_BACKING);

	if (!(groups->layers & LAYER_BIT(LAYER_HEAP)) || !process->allocator ||
	    process->layers[LAYER_HEAP].mode == MODE_WINDOWED ||
	    host_rate(groups, cause, LAYER_HEAP, ROLE_LIVE) > cause->bytes_per_s / MINORITY_PARTS)
		return;
	if (process->trimmable_bytes == UNKNOWN && blocks && blocks->trend &&
	    history_start_s(&blocks->trend->history) <= cause->climb.from_s + LATE_START_S &&
	    blocks->floor_bytes < cause->bytes / MAJORITY_PARTS && backing &&
	    backing->bytes > cause->bytes / MAJORITY_PARTS)
		cause->kind = FINDING_FRAGMENTATION;
	else if (cause->subject->mapped.count)
		cause->preallocated = !climb_shows_in(&cause->climb, &cause->subject->mapped, true);
}

static bool is_leak_of_pages(const struct cause *cause, enum memory_kind memory)
{
	return cause->layer == LAYER_PAGES && cause->kind == FINDING_LEAK &&
	       cause->memory == memory;
}

/* First touch may spread one leak over many lines. If windows know the line, it takes them all. */
static void ask_windows(const struct groups *groups, struct subject *subject,
			enum memory_kind memory, GArray *seen)
{
	const struct group *total = subject_total(groups, subject, LAYER_PAGES, ROLE_LIVE);

	if (!total || total->leak_since_s == 0)
		return;
	struct cause whole = growing_cause(total, total);

	array_for_each(const struct cause, other, seen)
		if (other->layer == LAYER_PAGES && other->role == ROLE_LIVE &&
		    !is_leak_of_pages(other, memory)) {
			whole.bytes -= other->bytes;
			whole.bytes_per_s -= other->bytes_per_s;
		}
	whole.memory = memory;
	if (whole.bytes <= 0 || whole.bytes_per_s < whole.climb.bytes_per_s / MAJORITY_PARTS ||
	    !survivors_claim(&whole))
		return;
	for (u32 i = seen->len; i-- > 0;)
		if (is_leak_of_pages(&g_array_index(seen, struct cause, i), memory))
			g_array_remove_index(seen, i);
	g_array_append_val(seen, whole);
}

static void cross_check_pages(const struct groups *groups, GArray *seen)
{
	bool asked = false;

	for (u32 i = 0, count = seen->len; i < count; i++) {
		struct cause *cause = &g_array_index(seen, struct cause, i);

		if (cause->layer != LAYER_PAGES || cause->kind != FINDING_LEAK)
			continue;
		if (cause->stack && !cause->stack->lead)
			survivors_name_unseen(cause);
		if (cause->memory == MEMORY_PYTHON_ARENA)
			continue;
		if (cause->memory == MEMORY_HEAP && !cause->from_windows) {
			explain_pages_without_blocks(groups, cause);
			survivors_corroborate(cause);
		}
		if (!asked &&
		    cause->bytes_per_s >=
			    host_rate(groups, cause, LAYER_PAGES, ROLE_LIVE) / MAJORITY_PARTS) {
			struct cause pages = *cause;

			ask_allocators(groups, &pages, seen);
			asked = true;
		}
	}
}

/* A total may rise with no rows to show for it: a layer is off, windowed or blind to it. */
static void collect_unexplained(const struct trend *trend, struct cause cause, double known_per_s,
				GArray *seen)
{
	array_for_each(const struct cause, other, seen)
		if (other->on_device == cause.on_device && other->device == cause.device)
			known_per_s += other->bytes_per_s;
	if (!trend->rising || known_per_s >= trend->climb.bytes_per_s / MINORITY_PARTS)
		return;
	cause.kind = FINDING_LEAK;
	cause.pid = cause.subject->process.pid;
	cause.climb = trend->climb;
	cause.bytes_per_s = trend->climb.bytes_per_s;
	cause.bytes = history_latest(&trend->history) - trend->climb.base_bytes;
	cause.since_s = trend->climb.from_s;
	if (!survivors_claim(&cause))
		survivors_corroborate(&cause);
	g_array_append_val(seen, cause);
}

/* Rows that rise with the total, and have no verdict yet, will soon name a line. */
static double unjudged_rate(const struct groups *groups, const struct cause *host)
{
	double pages_per_s = host_rate(groups, host, LAYER_PAGES, ROLE_LIVE) +
			     host_rate(groups, host, LAYER_PAGES, ROLE_FREED) +
			     host_rate(groups, host, LAYER_PAGES, ROLE_COPIED);

	return MAX(pages_per_s, host_rate(groups, host, LAYER_HEAP, ROLE_LIVE));
}

static void collect_unexplained_total(const struct groups *groups, struct subject *subject,
				      GArray *seen)
{
	struct cause host = {
		.subject = subject,
		.layer = LAYER_PAGES,
		.device = UNKNOWN,
		.climb = subject->resident.climb,
	};
	bool watches_host = groups->layers & (LAYER_BIT(LAYER_HEAP) | LAYER_BIT(LAYER_MMAP) |
					      LAYER_BIT(LAYER_PAGES));

	if (watches_host && subject->unshared.rising && subject->resident.rising)
		collect_unexplained(&subject->resident, host, unjudged_rate(groups, &host), seen);
}

/* Blocks are often larger than the part of them that is touched. */
static double resident_rate(const struct cause *cause)
{
	const struct subject *subject = cause->subject;
	double whole_per_s = MAX(history_rate(&subject->unshared.history, cause->climb.from_s),
				 history_rate(&subject->resident.history, cause->climb.from_s));

	if (cause->on_device)
		return 0;
	return whole_per_s > cause->bytes_per_s * RESIDENT_FRACTION ? cause->bytes_per_s
								    : MAX(whole_per_s, 0);
}

void find_growth(const struct groups *groups, struct subject *subject, GArray *causes)
{
	static const enum memory_kind windowed_kinds[] = {MEMORY_HEAP, MEMORY_OWN_MAPPING,
							  MEMORY_SHARED, MEMORY_THREAD_STACK};
	g_autoptr(GArray) seen = array_new(struct cause);

	confirm_leaks(groups, subject);
	collect_lines(subject, seen);
	collect_totals(subject, seen);
	for (size_t i = 0; i < G_N_ELEMENTS(windowed_kinds); i++)
		ask_windows(groups, subject, windowed_kinds[i], seen);
	cross_check_pages(groups, seen);
	collect_unexplained_total(groups, subject, seen);
	find_device_growth(groups, subject, seen);
	array_for_each(struct cause, cause, seen)
		cause->resident_bytes_per_s = resident_rate(cause);
	causes_merge_layers(seen, causes);
}
