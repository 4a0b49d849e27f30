/*
 * Finds the source lines that allocate a process's growing memory. For each kind of memory (pool),
 * it uses the layer nearest to the program that accounts for that pool's growth.
 */
#include "diagnose/allocating_lines.h"

struct rated_line {
	const struct group *line;
	double bytes_per_s;
	bool is_used;
};

struct pool_rise {
	enum memory_kind memory; /* MEMORY_PLAIN if the pages layer does not show the kind */
	double bytes_per_s;
	const struct rated_line *first_touch;
};

struct division {
	const struct rise *rise;
	/* The sum of live pages, if resident host memory is what grows; or NULL. */
	const struct group *pages;
	GArray *lines; /* struct rated_line: every line that grows, in any layer */
	GArray *shares;
};

/* Selects the lines among which the growth of one kind of memory is divided. */
struct line_filter {
	enum layer layer; /* LAYER_COUNT selects no line */
	bool only_confirmed;
};

double group_steady_rate(const struct groups *groups, const struct rise *rise,
			 const struct group *group)
{
	if (!group || !group->trend)
		return 0;
	if (group->leak_since_s > 0)
		return group->trend->climb.bytes_per_s;
	const struct history *history = &group->trend->history;
	double from_s = MAX(rise->climb.from_s, history_start_s(history));

	return groups->now_s - from_s < LEVEL_S ? 0 : history_steady_rate(history, from_s);
}

/*
 * Returns the stack or line within `parent` that gained most, since the largest one may be old and
 * no longer growing.
 */
static const struct group *fastest_member(const struct group *parent, double from_s)
{
	const struct group *best = parent;
	double best_bytes = 0;

	for (struct group *group = parent->key.subject->judged; group; group = group->next_judged) {
		if (group->parent != parent || !group->trend)
			continue;
		struct thirds floors = history_thirds(&group->trend->history, from_s);

		if (floors.last_bytes - floors.first_bytes > best_bytes) {
			best_bytes = floors.last_bytes - floors.first_bytes;
			best = group;
		}
	}
	return best;
}

static const struct group *fastest_stack(const struct rise *rise, const struct group *group)
{
	if (group->key.scope == SCOPE_TOTAL)
		group = fastest_member(group, rise->climb.from_s);
	return group->steepest ?: fastest_member(group, rise->climb.from_s);
}

const struct stack *line_stack(const struct rise *rise, const struct group *line)
{
	return line ? fastest_stack(rise, line)->stack : NULL;
}

/*
 * Whether enough of a line's blocks outlived brief tracing periods to be evidence. On the host
 * small blocks are sampled, so one sampled temporary is scaled up to many. The size must therefore
 * be well above the sampling error.
 */
static bool has_enough_survivors(const struct group *line)
{
	if (line->key.on_device)
		return line->count >= MIN(LEAST_SURVIVORS, line->parent->count);
	return (double)line->bytes >= LEAST_RISE_ERRORS * (double)line->error_bytes;
}

double line_growth_rate(const struct groups *groups, const struct rise *rise,
			const struct group *line)
{
	if (line->key.role == ROLE_SURVIVOR)
		return has_enough_survivors(line) ? line->surviving_bytes_per_s : 0;
	if (line->key.role == ROLE_FREED)
		return 0;
	if (line_confirmed_rate(line) > 0)
		return line_confirmed_rate(line);
	return line->key.role == ROLE_LIVE ? group_steady_rate(groups, rise, line) : 0;
}

/* If one stack has most of a line's growth, use its kind of memory instead of the whole line's. */
static enum memory_kind kind_of(const struct rated_line *rated)
{
	const struct group *stack = rated->line->steepest;

	return stack && stack->trend->climb.bytes_per_s > rated->bytes_per_s / MAJORITY_PARTS
		       ? stack->kind
		       : rated->line->kind;
}

static bool can_lie_in(const struct rated_line *rated, enum memory_kind pool)
{
	enum layer layer = rated->line->key.layer;

	/* Any call can make malloc map more memory, so that call's line says nothing. */
	if (layer == LAYER_MMAP && rated->line->key.role == ROLE_SURVIVOR &&
	    (kind_of(rated) == MEMORY_HEAP || kind_of(rated) == MEMORY_PYTHON_ARENA))
		return false;
	if (pool == MEMORY_PLAIN)
		return true;
	if (layer == LAYER_PAGES || layer == LAYER_MMAP)
		return kind_of(rated) == pool;
	if (pool == MEMORY_PYTHON_ARENA || pool == MEMORY_THREAD_STACK)
		return false;
	return layer != LAYER_HEAP || pool != MEMORY_SHARED;
}

static bool passes(const struct rated_line *rated, const struct pool_rise *pool,
		   struct line_filter filter)
{
	return !rated->is_used && rated->line->key.layer == filter.layer &&
	       rated->line->stack->lead && can_lie_in(rated, pool->memory) &&
	       (!filter.only_confirmed || line_confirmed_rate(rated->line) > 0);
}

struct line_sum {
	double bytes_per_s;
	const struct rated_line *fastest; /* NULL if no line passes */
};

static struct line_sum sum_lines(const struct division *division, const struct pool_rise *pool,
				 struct line_filter filter)
{
	struct line_sum sum = {0};

	array_for_each(const struct rated_line, rated, division->lines) {
		if (!passes(rated, pool, filter))
			continue;
		sum.bytes_per_s += rated->bytes_per_s;
		sum.fastest = sum.fastest ?: rated;
	}
	return sum;
}

static bool accounts_for(const struct division *division, const struct pool_rise *pool,
			 struct line_filter filter)
{
	struct line_sum sum = sum_lines(division, pool, filter);
	double times = sum.bytes_per_s / pool->bytes_per_s;

	if (!sum.fastest)
		return false;
	if (sum.fastest->line->key.role != ROLE_SURVIVOR)
		return times * MAJORITY_PARTS >= 1 &&
		       (filter.only_confirmed || times <= WINDOW_RATE_TIMES);
	/*
	 * Temporaries also outlive a tracing period that is too short, but they are spread over
	 * many lines and their rate does not match the growth.
	 */
	return times * WINDOW_RATE_TIMES > 1 && times < WINDOW_RATE_TIMES &&
	       (rise_is_on_device(division->rise) ||
		sum.fastest->bytes_per_s > sum.bytes_per_s / MAJORITY_PARTS);
}

static enum layer layer_of_place(enum place place)
{
	return place == PLACE_TENSORS  ? LAYER_TENSOR
	       : place == PLACE_DRIVER ? LAYER_GPU
				       : LAYER_PAGES;
}

static void give_pool(struct division *division, const struct pool_rise *pool,
		      struct line_filter filter)
{
	double all_per_s = sum_lines(division, pool, filter).bytes_per_s;
	struct line_share share = {
		.fraction = pool->bytes_per_s,
		.layer = layer_of_place(division->rise->place),
		.memory = pool->memory,
	};

	/* When usage swings widely no line grows steadily, so use the one that gained most. */
	if (all_per_s <= 0) {
		struct line_share rest = share;

		if (division->pages && division->pages->leak_since_s > 0 &&
		    line_stack(division->rise, division->pages)->lead)
			rest.line = division->pages;
		g_array_append_val(division->shares, rest);
	}
	array_for_each(struct rated_line, rated, division->lines) {
		if (!passes(rated, pool, filter))
			continue;
		share.line = rated->line;
		share.fraction = pool->bytes_per_s * rated->bytes_per_s / all_per_s;
		if (rated->line->key.role != ROLE_SURVIVOR)
			share.layer = filter.layer;
		if (pool->memory == MEMORY_PLAIN)
			share.memory = kind_of(rated);
		if (filter.layer != LAYER_PAGES && pool->first_touch)
			share.first_touch = pool->first_touch->line;
		share.is_counted =
			filter.layer != LAYER_PAGES && line_confirmed_rate(rated->line) > 0;
		g_array_append_val(division->shares, share);
		rated->is_used = true;
	}
}

/*
 * A block's page may have been first touched by a temporary that was there before, so the pages
 * layer is the last choice. A new mapping has new pages, so the pages layer is preferred to an mmap
 * layer that is traced only in brief periods.
 */
static struct line_filter choose_lines(const struct division *division,
				       const struct pool_rise *pool)
{
	/* If faults are missed, those that were seen serve as a sample, unless they are too few. */
	bool is_touched =
		sum_lines(division, pool, (struct line_filter){LAYER_PAGES, false}).bytes_per_s >=
		pool->bytes_per_s * LEAST_SEEN_FRACTION;
	bool has_mapping_windows =
		division->rise->subject->process.layers[LAYER_MMAP].mode == MODE_WINDOWED;

	for (size_t i = 0; nearest_first[i] != LAYER_PAGES; i++) {
		if (nearest_first[i] == LAYER_MMAP && has_mapping_windows && is_touched)
			break;
		for (int only_confirmed = 1; only_confirmed >= 0; only_confirmed--) {
			struct line_filter filter = {nearest_first[i], only_confirmed};

			if (accounts_for(division, pool, filter))
				return filter;
		}
	}
	if (is_touched)
		return (struct line_filter){LAYER_PAGES, false};
	return (struct line_filter){pool->memory == MEMORY_HEAP ? LAYER_HEAP : LAYER_COUNT, false};
}

static int by_rate(const void *left, const void *right)
{
	return COMPARE(((const struct rated_line *)right)->bytes_per_s,
		       ((const struct rated_line *)left)->bytes_per_s);
}

static int by_pool_rate(const void *left, const void *right)
{
	return COMPARE(((const struct pool_rise *)right)->bytes_per_s,
		       ((const struct pool_rise *)left)->bytes_per_s);
}

static double weighted_fraction(const struct line_share *share)
{
	return share->fraction *
	       (share->line ? subject_line_weight(share->line->key.subject, share->line->stack)
			    : 1);
}

static int by_fraction(const void *left, const void *right)
{
	return COMPARE(weighted_fraction(right), weighted_fraction(left));
}

/*
 * Splits the growth by kind of memory. Growth that the pages layer does not show, as when blocks
 * fill pages that were already resident, goes under MEMORY_PLAIN.
 */
static GArray *list_pools(const struct division *division, double freed_per_s)
{
	struct pool_rise by_kind[MEMORY_KIND_COUNT] = {0};
	double live_per_s = MAX(division->rise->bytes_per_s - freed_per_s, 0), seen_per_s = 0;
	GArray *pools = array_new(struct pool_rise);

	array_for_each(const struct rated_line, rated, division->lines) {
		struct pool_rise *pool = &by_kind[kind_of(rated)];

		if (rated->line->key.layer != LAYER_PAGES)
			continue;
		pool->bytes_per_s += rated->bytes_per_s;
		seen_per_s += rated->bytes_per_s;
		if (!pool->first_touch && rated->line->stack->lead)
			pool->first_touch = rated;
	}
	if (seen_per_s < live_per_s / MAJORITY_PARTS || seen_per_s == 0)
		by_kind[MEMORY_PLAIN].bytes_per_s += MAX(live_per_s - seen_per_s, 1);
	for (int kind = 0; kind < MEMORY_KIND_COUNT; kind++) {
		by_kind[kind].memory = kind;
		if (by_kind[kind].bytes_per_s > 0)
			g_array_append_val(pools, by_kind[kind]);
	}
	g_array_sort(pools, by_pool_rate);
	return pools;
}

GArray *lines_divide(const struct groups *groups, const struct rise *rise, line_rater *rate_of)
{
	g_autoptr(GArray) lines = array_new(struct rated_line);
	struct division division = {
		rise,
		rise->place == PLACE_HOST
			? subject_total(groups, rise->subject, LAYER_PAGES, ROLE_LIVE)
			: NULL,
		lines, array_new(struct line_share)};
	const struct group *freed = subject_total(groups, rise->subject, LAYER_PAGES, ROLE_FREED);
	double all_per_s = 0;

	for (const struct group *line = rise->subject->judged; line; line = line->next_judged) {
		if (line->key.scope != SCOPE_LINE || !rise_has_group(rise, line) ||
		    group_is_cache_segments(line))
			continue;
		struct rated_line rated = {line, rate_of(groups, rise, line), false};

		if (rated.bytes_per_s > 0)
			g_array_append_val(lines, rated);
	}
	g_array_sort(lines, by_rate);
	g_autoptr(GArray) pools = list_pools(
		&division, rise->place == PLACE_HOST ? group_steady_rate(groups, rise, freed) : 0);

	array_for_each(const struct pool_rise, pool, pools) {
		all_per_s += pool->bytes_per_s;
		give_pool(&division, pool, choose_lines(&division, pool));
	}
	array_for_each(struct line_share, share, division.shares)
		share->fraction /= all_per_s;
	g_array_sort(division.shares, by_fraction);
	return division.shares;
}
