/* Matches each finding with one that was printed earlier, to decide whether to print it again. */
#include "output/printed_findings.h"

/*
 * A finding is printed again if its size has changed by a factor of SIZE_TIMES, or its rate, which
 * is noisier, by RATE_TIMES. QUIET_S must have passed since it was last printed.
 */
#define SIZE_TIMES 2.0
#define RATE_TIMES 3.0
#define QUIET_S 60.0

/* A finding as it was last printed. */
struct told {
	struct snapshot *owner; /* a snapshot that contains only this finding */
	double told_s, seen_s;
};

static void clear_told(void *told)
{
	snapshot_unref(((struct told *)told)->owner);
}

GArray *told_findings_new(void)
{
	GArray *told = array_new(struct told);

	g_array_set_clear_func(told, clear_told);
	return told;
}

static const struct finding *finding_of(const struct told *told)
{
	return &g_array_index(told->owner->findings, struct finding, 0);
}

static const struct frame *lead_of(const struct finding *finding)
{
	return finding->stack ? finding->stack->lead : NULL;
}

/*
 * Whether two findings are about the same problem. A finding's source line and variable may be
 * found only later, so a missing one matches any. Forecasts match whatever their line, since a
 * forecast names whichever leak is fastest at the time.
 */
static bool is_same(const struct finding *old, const struct finding *now)
{
	const struct frame *a = lead_of(old), *b = lead_of(now);

	if (old->kind != now->kind || old->device != now->device ||
	    g_strcmp0(old->cgroup, now->cgroup))
		return false;
	if (now->kind == FINDING_OOM_FORECAST)
		return true;
	if (now->kind >= FINDING_OOM_KILL)
		return old->pid == now->pid && old->elapsed_s == now->elapsed_s;
	if (old->pid != now->pid && now->kind != FINDING_COPY_ON_WRITE &&
	    (!now->job || g_strcmp0(old->job, now->job)))
		return false;
	if (old->holder && now->holder)
		return g_str_equal(old->holder, now->holder);
	return !a || !b || a == b || (a->line && a->line == b->line && a->file == b->file);
}

static bool differs(double old, double now, double times)
{
	return now > old * times || now * times < old;
}

static bool knows_more(const struct finding *old, const struct finding *now)
{
	return now->kind != FINDING_OOM_FORECAST &&
	       ((lead_of(now) && !lead_of(old)) || (now->holder && !old->holder) ||
		(now->cause && !old->cause));
}

static bool has_changed_much(const struct told *told, const struct finding *now, double now_s)
{
	const struct finding *old = finding_of(told);
	bool has_rested = now_s - told->told_s >= QUIET_S;

	if (now->kind == FINDING_OOM_FORECAST)
		return now->seconds_to_limit * SIZE_TIMES < old->seconds_to_limit ||
		       (has_rested &&
			differs(old->seconds_to_limit, now->seconds_to_limit, RATE_TIMES));
	return now->ended != old->ended ||
	       (has_rested &&
		(differs((double)old->bytes, (double)now->bytes, SIZE_TIMES) ||
		 differs(old->growth_bytes_per_s, now->growth_bytes_per_s, RATE_TIMES)));
}

static struct told *find_told(const GArray *all, const struct finding *finding, double now_s)
{
	array_for_each(struct told, told, all)
		if (told->seen_s < now_s && is_same(finding_of(told), finding))
			return told;
	return NULL;
}

enum finding_news told_findings_update(GArray *all, const struct snapshot *snapshot,
				       const struct finding *finding)
{
	double now_s = snapshot->elapsed_s;
	struct told *told = find_told(all, finding, now_s);
	bool is_new = !told || knows_more(finding_of(told), finding);

	if (!told) {
		g_array_append_val(all, (struct told){0});
		told = &g_array_index(all, struct told, all->len - 1);
	}
	told->seen_s = now_s;
	if (!is_new && !has_changed_much(told, finding, now_s))
		return NEWS_NONE;
	snapshot_unref(told->owner);
	*told = (struct told){snapshot_new(), now_s, now_s};
	snapshot_add_finding(told->owner, finding);
	snapshot_hold_stacks(told->owner);
	return is_new ? NEWS_NEW : NEWS_CHANGED;
}

struct snapshot *told_findings_take_ended(GArray *all, double now_s, double lapse_s)
{
	struct snapshot *ended = snapshot_new();

	for (u32 i = 0; i < all->len;) {
		const struct told *told = &g_array_index(all, struct told, i);
		const struct finding *finding = finding_of(told);

		if (now_s - told->seen_s <= lapse_s) {
			i++;
			continue;
		}
		if (finding->kind < FINDING_OOM_KILL && !finding->ended)
			snapshot_add_finding(ended, finding)->stack = NULL;
		g_array_remove_index(all, i);
	}
	return ended;
}
