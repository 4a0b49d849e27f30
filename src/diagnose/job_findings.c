/* Groups the findings of a job's ranks by their line or their holder. */
#include "diagnose/job_findings.h"

#include "base/text.h"
#include "model/filter_and_sort.h"
#include "model/ranks.h"

struct finding_group {
	struct finding first; /* the finding with most evidence, which represents the group */
	bool is_held;         /* every finding of the group still waits for evidence */
	GArray *ranks;        /* s32 */
	s64 bytes;
	double bytes_per_s;
	u32 position; /* the original position of the group's most important finding */
};

/*
 * Whether the sizes of several ranks' findings are added. Peaks need not coincide, and the memory
 * left on several GPUs cannot be added up.
 */
static bool is_summed(enum finding_kind kind)
{
	return kind != FINDING_PEAK && kind != FINDING_NEAR_LIMIT && kind < FINDING_OOM_FORECAST;
}

static bool has_line(const struct finding *finding)
{
	return finding->stack && finding->stack->lead;
}

static bool are_alike(const struct finding *a, const struct finding *b)
{
	if (a->kind != b->kind || a->kind == FINDING_OOM_KILL || a->ended != b->ended ||
	    g_strcmp0(a->job, b->job) || (a->device == UNKNOWN) != (b->device == UNKNOWN) ||
	    (a->cause && b->cause && a->cause != b->cause))
		return false;
	if (a->holder && b->holder)
		return g_str_equal(a->holder, b->holder);
	if (a->kind == FINDING_STRAY_CONTEXT || a->kind == FINDING_NEAR_LIMIT)
		return true;
	return same_line(a->stack, b->stack) ||
	       (!has_line(a) && !has_line(b) && !a->holder && !b->holder);
}

static bool has_any_rank_of(const struct finding_group *group, const GArray *ranks)
{
	array_for_each(const s32, rank, ranks)
		array_for_each(const s32, other, group->ranks)
			if (*rank == *other)
				return true;
	return false;
}

static s32 lowest_rank(const struct finding_group *group)
{
	return group->ranks->len ? g_array_index(group->ranks, s32, 0) : UNKNOWN;
}

/*
 * Puts the finding with most evidence first. Each report must choose the same finding, so a tie
 * goes to the lowest rank.
 */
static int by_knowledge(const void *left, const void *right)
{
	const struct finding_group *a = left, *b = right;

	return COMPARE(a->is_held, b->is_held) ?: COMPARE(!a->first.holder, !b->first.holder) ?:
	       COMPARE(!a->first.cause, !b->first.cause) ?:
	       COMPARE(!has_line(&a->first), !has_line(&b->first)) ?:
	       COMPARE(a->first.seconds_to_limit, b->first.seconds_to_limit) ?:
	       COMPARE(lowest_rank(a), lowest_rank(b));
}

static int by_position(const void *left, const void *right)
{
	return COMPARE((*(struct finding_group *const *)left)->position,
		       (*(struct finding_group *const *)right)->position);
}

static void clear_group(void *group)
{
	g_array_unref(((struct finding_group *)group)->ranks);
}

/* Moves each finding into a group of its own. `ranks` is empty unless the finding is a rank's. */
static void take_out(struct snapshot *snapshot, GArray *findings, GArray *groups)
{
	array_for_each(struct finding, finding, findings) {
		const struct process *process = snapshot_process(snapshot, finding->pid);
		GArray *ranks = rank_set_parse(finding->ranks);

		finding->host = finding->host ?: process ? process->host : snapshot->host;
		if (!ranks->len && finding->message && process_has_rank(process)) {
			finding->job = process->job;
			g_array_append_vals(ranks, &process->rank, 1);
		}
		struct finding_group group = {
			*finding,       findings == snapshot->early_growths, ranks,
			finding->bytes, finding->growth_bytes_per_s,         groups->len};

		g_array_append_val(groups, group);
	}
	g_array_set_size(findings, 0);
}

static u32 count_ranks(const struct snapshot *snapshot, const char *job)
{
	u32 count = 0;

	array_for_each(const struct process, process, snapshot->processes)
		count += process->is_rank && !g_strcmp0(process->job, job);
	return count;
}

static const char *summary_of(struct snapshot *snapshot, const struct finding_group *group,
			      const char *ranks)
{
	const struct process *process = snapshot_process(snapshot, group->first.pid);
	u32 watched_count = count_ranks(snapshot, group->first.job);
	g_autoptr(GString) text = g_string_new(NULL);

	if (group->ranks->len == 1)
		return watched_count > 1 && group->first.kind <= FINDING_GROWTH
			       ? snapshot_printf(snapshot, "Of %u ranks, only rank %s shows this.",
						 watched_count, ranks)
			       : NULL;
	if (process)
		g_string_printf(text, "These figures are for rank %d. ", process->rank);
	if (group->ranks->len == watched_count && watched_count == 2)
		g_string_append(text, "Both ranks have it");
	else if (group->ranks->len == watched_count)
		g_string_append_printf(text, "All %u ranks have it", watched_count);
	else
		g_string_append_printf(text, "Ranks %s have it", ranks);
	if (is_summed(group->first.kind))
		g_string_append_printf(text, ", with %s in all", format_size(group->bytes).text);
	return snapshot_printf(snapshot, "%s.", text->str);
}

static void put_back(struct snapshot *snapshot, const struct finding_group *group)
{
	g_autofree char *ranks = rank_set_format(group->ranks);
	struct finding finding = group->first;

	if (group->ranks->len) {
		finding.ranks = snapshot_string(snapshot, ranks);
		finding.rank_summary = summary_of(snapshot, group, ranks);
	}
	if (is_summed(finding.kind)) {
		finding.bytes = group->bytes;
		finding.growth_bytes_per_s = group->bytes_per_s;
	}
	g_array_append_val(group->is_held ? snapshot->early_growths : snapshot->findings, finding);
}

/*
 * Merges `group` into `into` if they are alike. A duplicate stays in `early_growths`, so that the
 * code that gathers evidence still knows that the other ranks grow.
 */
static bool join(struct snapshot *snapshot, struct finding_group *into,
		 const struct finding_group *group)
{
	struct finding duplicate = group->first;

	if (!into->ranks->len || !group->ranks->len || !are_alike(&into->first, &duplicate) ||
	    has_any_rank_of(into, group->ranks))
		return false;
	g_array_append_vals(into->ranks, group->ranks->data, group->ranks->len);
	into->bytes = view_add(into->bytes, group->bytes);
	into->bytes_per_s += group->bytes_per_s;
	into->position = MIN(into->position, group->position);
	duplicate.is_duplicate = true;
	if (duplicate.kind <= FINDING_GROWTH)
		g_array_append_val(snapshot->early_growths, duplicate);
	return true;
}

void job_findings_merge(struct snapshot *snapshot)
{
	g_autoptr(GArray) groups = array_new(struct finding_group);
	g_autoptr(GPtrArray) merged = g_ptr_array_new();

	g_array_set_clear_func(groups, clear_group);
	take_out(snapshot, snapshot->findings, groups);
	take_out(snapshot, snapshot->early_growths, groups);
	g_array_sort(groups, by_knowledge);
	array_for_each(struct finding_group, group, groups) {
		u32 i = 0;

		while (i < merged->len && !join(snapshot, merged->pdata[i], group))
			i++;
		if (i == merged->len)
			g_ptr_array_add(merged, group);
	}
	g_ptr_array_sort(merged, by_position);
	pointers_for_each(const struct finding_group, group, merged)
		put_back(snapshot, group);
}

/* The order is: incidents, current growth, forecasts, growth of exited processes, the rest. */
static int urgency_of(const struct finding *finding)
{
	if (finding->kind >= FINDING_OOM_KILL)
		return finding->kind == FINDING_OOM_KILL ? 0 : 1;
	if (finding->kind == FINDING_OOM_FORECAST)
		return 4;
	if (finding->growth_bytes_per_s <= 0)
		return finding->kind == FINDING_ORPHAN       ? 7
		       : finding->kind == FINDING_NEAR_LIMIT ? 8
		       : finding->kind > FINDING_NEAR_LIMIT  ? 9
							     : 10;
	return 2 + 3 * finding->ended + (finding->kind == FINDING_GROWTH);
}

/* The sort is stable, and causes are in order already. Of incidents, the latest comes first. */
static int by_urgency(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	return COMPARE(urgency_of(a), urgency_of(b))
		       ?: a->kind >= FINDING_OOM_KILL ? COMPARE(b->elapsed_s, a->elapsed_s)
						      : 0;
}

void findings_sort(struct snapshot *snapshot)
{
	g_array_sort(snapshot->findings, by_urgency);
}
