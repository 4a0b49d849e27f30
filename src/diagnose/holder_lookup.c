/* Looks holders and their lines up in a sample. */
#include "diagnose/holder_lookup.h"

#include "diagnose/thresholds.h"
#include "model/censuses.h"

double holder_rate(const struct holder *holder, bool on_device)
{
	if (holder->retained_bytes == UNKNOWN)
		return 0;
	return MAX(on_device ? holder->device_growth_bytes_per_s : holder->growth_bytes_per_s, 0);
}

const struct holder *holder_fastest(const struct snapshot *sample, pid_t pid, bool on_device)
{
	const struct holder *best = NULL;

	array_for_each(const struct holder, holder, sample->holders)
		if (holder->pid == pid && holder->retained_bytes != UNKNOWN &&
		    !holder->is_tentative &&
		    (!best || holder_rate(holder, on_device) > holder_rate(best, on_device)))
			best = holder;
	return best;
}

static bool has_only_items_of(const struct holder *holder, const char *const *wanted)
{
	g_auto(GStrv) types = g_strsplit(holder->item_types ?: "", ", ", -1);

	for (char **type = types; *type; type++)
		if (!g_strv_contains(wanted, *type))
			return false;
	return true;
}

/* Whether the newest items all have built-in Python types, which the census measures fully. */
static bool has_plain_items(const struct holder *holder)
{
	return has_only_items_of(holder,
				 (const char *[]){"int", "float", "bool", "str", "bytes", "tuple",
						  "list", "dict", "NoneType", NULL});
}

bool holder_has_only_numbers(const struct holder *holder)
{
	return holder->item_types &&
	       has_only_items_of(holder, (const char *[]){"int", "float", "bool", NULL});
}

const struct holder *holder_by_correlation(const struct snapshot *sample, pid_t pid)
{
	const struct holder *best = NULL;

	array_for_each(const struct holder, holder, sample->holders)
		if (holder->pid == pid && holder->is_user && !has_plain_items(holder) &&
		    holder->correlation > (best ? best->correlation : LEAST_CORRELATION))
			best = holder;
	return best;
}

/*
 * The layer must match, since a line's heap blocks and its tensors may have different owners. The
 * pages layer matches all, since pages may hold the blocks of any layer.
 */
static bool is_at(const struct owner_line *line, struct line_place place)
{
	return line->pid == place.pid && line->on_device == place.on_device &&
	       (place.layer == LAYER_PAGES || line->layer == place.layer) &&
	       same_line(line->stack, place.stack);
}

const struct owner_line *line_owner(const struct snapshot *sample, struct line_place place)
{
	array_for_each(const struct owner_line, line, sample->owner_lines)
		if (is_at(line, place))
			return line;
	return NULL;
}

const struct owner_line *line_main_owner(const struct snapshot *sample, struct line_place place)
{
	const struct owner_line *first = line_owner(sample, place);
	s64 lead_bytes = 0;

	array_for_each(const struct owner_line, line, sample->owner_lines)
		if (is_at(line, place))
			lead_bytes += have_same_owner(line, first) ? line->bytes
								   : -MAJORITY_PARTS * line->bytes;
	return lead_bytes > 0 ? first : NULL;
}

void incident_match_holder(const struct snapshot *sample, struct finding *finding)
{
	const struct holder *holder =
		holder_fastest(sample, finding->pid, finding->kind == FINDING_GPU_OOM);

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

/*
 * Holders that a finding names come first. The sort is stable, so unmeasured holders keep their
 * order.
 */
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
