/* A holder fits a finding if the bytes that it keeps rise at about the finding's rate. */
#include "diagnose/holders.h"

#include <math.h>

static bool is_taken(const GArray *causes, const struct cause *cause, const struct holder *holder)
{
	for (u32 i = 0; causes && i < causes->len; i++) {
		const struct cause *other = &g_array_index(causes, struct cause, i);

		if (other != cause && other->holder == holder)
			return true;
	}
	return false;
}

/* 1 if it is filled on a line of the stack, less if on one soon after, else 0. */
static double nearness_of(const struct holder *holder, const struct stack *stack)
{
	double best = 0;

	for (u32 i = 0; stack && holder->kept_at.file && i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];

		if (!g_strcmp0(frame->file, holder->kept_at.file) &&
		    !g_strcmp0(frame->function, holder->kept_at.function) &&
		    frame->line <= holder->kept_at.line)
			best = MAX(best, 1.0 / (1 + holder->kept_at.line - frame->line));
	}
	return best;
}

double holder_rate(const struct holder *holder, const struct cause *cause)
{
	return cause->on_device ? holder->device_growth_bytes_per_s : holder->growth_bytes_per_s;
}

double holder_misfit(const struct cause *cause)
{
	return fabs(
		log(MAX(holder_rate(cause->holder, cause), 1) / MAX(cause->own_bytes_per_s, 1)));
}

/* Whether its newest items are all of Python's own types, of which the census sees all. */
static bool has_plain_items(const struct holder *holder)
{
	static const char *const plain[] = {"int",   "float", "bool", "str",      "bytes",
					    "tuple", "list",  "dict", "NoneType", NULL};
	g_auto(GStrv) types = g_strsplit(holder->item_types ?: "", ", ", -1);

	for (char **type = types; *type; type++)
		if (!g_strv_contains(plain, *type))
			return false;
	return true;
}

/* The higher the better; -INFINITY if it cannot be the holder. */
static double fit_of(const struct holder *holder, const GArray *causes, const struct cause *cause)
{
	double times = holder_rate(holder, cause) / MAX(cause->own_bytes_per_s, 1);

	if (holder->pid != cause->pid || holder->retained_bytes == UNKNOWN)
		return -INFINITY;
	if (holder->is_tentative &&
	    (cause->kind != FINDING_LEAK || fabs(log(times)) > log(TENTATIVE_RATE_TIMES)))
		return -INFINITY;
	/* The smallest of items can keep the free memory around them from being given back. */
	if (cause->kind != FINDING_LEAK)
		return nearness_of(holder, cause->stack) + log(MAX(times, 1e-9));
	if (times * MINORITY_PARTS < 1)
		return -INFINITY;
	return nearness_of(holder, cause->stack) * NEAR_LINE_WEIGHT - fabs(log(times)) -
	       is_taken(causes, cause, holder) * log(MAJORITY_PARTS);
}

const struct holder *holder_for(const struct snapshot *sample, const GArray *causes,
				const struct cause *cause)
{
	const struct holder *best = NULL;
	double best_fit = -INFINITY;

	array_for_each(const struct holder, holder, sample->holders) {
		double fit = fit_of(holder, causes, cause);

		if (fit > best_fit) {
			best = holder;
			best_fit = fit;
		}
	}
	return best;
}

const struct holder *holder_by_correlation(const struct snapshot *sample, const struct cause *cause)
{
	const struct holder *best = NULL;

	array_for_each(const struct holder, holder, sample->holders)
		if (holder->pid == cause->pid && holder->is_user && !has_plain_items(holder) &&
		    holder->correlation > (best ? best->correlation : LEAST_CORRELATION))
			best = holder;
	return best;
}

void incident_match_holder(const struct snapshot *sample, struct finding *finding)
{
	struct cause cause = {.kind = finding->kind,
			      .pid = finding->pid,
			      .on_device = finding->kind == FINDING_GPU_OOM,
			      .stack = finding->stack};
	const struct holder *holder = holder_for(sample, NULL, &cause);

	if (holder) {
		finding->holder = holder->name;
		finding->kept_at = holder->kept_at;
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

void holders_sort(struct snapshot *sample)
{
	g_array_sort_with_data(sample->holders, by_likelihood, sample);
}
