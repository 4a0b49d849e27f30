/* A holder fits a finding if the bytes that it keeps rise at about the finding's rate. */
#include "diagnose/holders.h"

#include <math.h>

#include "diagnose/thresholds.h"

static bool is_named(const struct snapshot *snapshot, const struct holder *holder)
{
	array_for_each(const struct finding, finding, snapshot->findings)
		if (finding->pid == holder->pid && !g_strcmp0(finding->holder, holder->name))
			return true;
	return false;
}

/* 1 if it is filled on a line of the finding's stack, less if on one soon after, else 0. */
static double nearness_of(const struct holder *holder, const struct finding *finding)
{
	double best = 0;

	for (u32 i = 0; finding->stack && holder->kept_at.file && i < finding->stack->depth; i++) {
		const struct frame *frame = finding->stack->frames[i];

		if (!g_strcmp0(frame->file, holder->kept_at.file) &&
		    !g_strcmp0(frame->function, holder->kept_at.function) &&
		    frame->line <= holder->kept_at.line)
			best = MAX(best, 1.0 / (1 + holder->kept_at.line - frame->line));
	}
	return best;
}

/* The higher the better; -INFINITY if it cannot be the holder. */
static double fit_of(const struct snapshot *snapshot, const struct holder *holder,
		     const struct finding *finding)
{
	bool on_device = finding->device != UNKNOWN || finding->layer == LAYER_GPU;
	double times =
		(on_device ? holder->device_growth_bytes_per_s : holder->growth_bytes_per_s) /
		MAX(finding->growth_bytes_per_s, 1);

	/* The smallest of items can keep the free memory around them from being given back. */
	if (finding->kind == FINDING_FRAGMENTATION || finding->kind == FINDING_OOM_KILL ||
	    finding->kind == FINDING_GPU_OOM)
		return holder->retained_bytes == UNKNOWN
			       ? -INFINITY
			       : nearness_of(holder, finding) + log(MAX(times, 1e-9));
	if (times * MINORITY_PARTS < 1)
		return -INFINITY;
	return nearness_of(holder, finding) * NEAR_LINE_WEIGHT - fabs(log(times)) -
	       is_named(snapshot, holder) * log(MAJORITY_PARTS);
}

static void match(const struct snapshot *snapshot, struct finding *finding)
{
	const struct holder *best = NULL;
	double best_fit = -INFINITY;

	array_for_each(const struct holder, holder, snapshot->holders) {
		double fit =
			holder->pid == finding->pid ? fit_of(snapshot, holder, finding) : -INFINITY;

		if (fit > best_fit) {
			best = holder;
			best_fit = fit;
		}
	}
	if (best) {
		finding->holder = best->name;
		finding->kept_at = best->kept_at;
	}
}

static u32 rank_of(const struct snapshot *snapshot, const struct holder *holder)
{
	u32 rank = 0;

	array_for_each(const struct finding, finding, snapshot->findings) {
		if (finding->pid == holder->pid && !g_strcmp0(finding->holder, holder->name))
			break;
		rank++;
	}
	return rank;
}

/* Those of findings first. The sort is stable, so those that are unmeasured keep their order. */
static int by_likelihood(const void *left, const void *right, void *snapshot)
{
	const struct holder *a = left, *b = right;

	return COMPARE(rank_of(snapshot, a), rank_of(snapshot, b))
		       ?: COMPARE(b->retained_bytes + b->retained_device_bytes,
				  a->retained_bytes + a->retained_device_bytes);
}

void findings_match_holders(struct snapshot *snapshot)
{
	array_for_each(struct finding, finding, snapshot->findings)
		if (finding_wants_holder(finding) || finding->kind == FINDING_OOM_KILL ||
		    finding->kind == FINDING_GPU_OOM)
			match(snapshot, finding);
	g_array_sort_with_data(snapshot->holders, by_likelihood, snapshot);
}
