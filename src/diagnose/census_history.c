/* Keeps copies of a process's recent holders and censuses from one sample to the next. */
#include "diagnose/census_history.h"

#include "model/censuses.h"

static void forget_holders(struct census_history *census_history)
{
	g_clear_pointer(&census_history->known, snapshot_unref);
	g_clear_pointer(&census_history->last_listed_s, g_array_unref);
}

void census_history_clear(struct census_history *census_history)
{
	forget_holders(census_history);
	census_history->complete.count = census_history->brief.count = 0;
}

static void log_census(struct census_log *log, const struct census *census)
{
	if (census->partial || census->part_bytes[PART_VARIABLES] == UNKNOWN ||
	    (log->count && census->elapsed_s <= log->censuses[log->count - 1].elapsed_s))
		return;
	if (log->count == LOGGED_CENSUSES)
		memmove(log->censuses, log->censuses + 1, --log->count * sizeof(*census));
	log->censuses[log->count++] = *census;
}

static void remember(struct census_history *census_history, const struct holder *holder,
		     double listed_s)
{
	if (!census_history->known) {
		census_history->known = snapshot_new();
		census_history->last_listed_s = array_new(double);
	}
	snapshot_add_holder(census_history->known, holder)->address = 0;
	g_array_append_val(census_history->last_listed_s, listed_s);
}

/*
 * Keeps a holder from an earlier snapshot. It replaces a holder of the same name that `sample`
 * lists but that no census has measured.
 */
static void carry_over(struct census_history *census_history, const struct holder *old,
		       double listed_s, struct snapshot *sample)
{
	struct holder *listed = snapshot_holder(sample, old->pid, old->name);
	double now_s = sample->elapsed_s;

	if (listed && listed->retained_bytes != UNKNOWN) {
		remember(census_history, listed, now_s);
		return;
	}
	if (holder_is_unconfirmed(old) || now_s - listed_s > HOLDER_MEMORY_S)
		return;
	u64 address = listed ? listed->address : 0;

	if (listed)
		g_array_remove_index(sample->holders,
				     listed - (struct holder *)(void *)sample->holders->data);
	snapshot_add_holder(sample, old)->address = address;
	remember(census_history, old, listed_s);
}

static void note_unweighed(struct census_history *census_history, pid_t pid,
			   const struct snapshot *sample)
{
	const struct census *census = censuses_find(sample, pid);
	bool has_any = false;

	array_for_each(const struct holder, holder, sample->holders)
		has_any |= holder->pid == pid && holder->retained_bytes == UNKNOWN;
	census_history->unweighed_s =
		has_any ? census_history->unweighed_s ?: sample->elapsed_s : 0;
	census_history->awaits_weighing =
		has_any && (!census || census->elapsed_s < census_history->unweighed_s + LATEST_S);
}

void census_history_observe(struct census_history *census_history, pid_t pid,
			    struct snapshot *sample)
{
	struct census_history before = *census_history;
	const struct census *census = censuses_find(sample, pid);

	if (census)
		log_census(census->is_brief ? &census_history->brief : &census_history->complete,
			   census);
	census_history->known = NULL;
	census_history->last_listed_s = NULL;
	for (u32 i = 0; before.known && i < before.last_listed_s->len; i++)
		carry_over(census_history, &g_array_index(before.known->holders, struct holder, i),
			   g_array_index(before.last_listed_s, double, i), sample);
	forget_holders(&before);
	note_unweighed(census_history, pid, sample);
	array_for_each(const struct holder, holder, sample->holders)
		if (holder->pid == pid && holder->retained_bytes != UNKNOWN &&
		    !(census_history->known &&
		      snapshot_holder(census_history->known, pid, holder->name)))
			remember(census_history, holder, sample->elapsed_s);
}

static double sum_of_parts(const struct census *census, u32 parts)
{
	double bytes = 0;

	for (int part = 0; part < PART_COUNT; part++)
		bytes += parts >> part & 1 ? (double)census->part_bytes[part] : 0;
	return bytes;
}

struct part_change census_log_change(const struct census_log *log, u32 parts, double from_s)
{
	const struct census *first = log->censuses, *end = first + log->count;

	while (first < end && first->elapsed_s < from_s)
		first++;
	if (first == end || end[-1].elapsed_s - first->elapsed_s < LEAST_CENSUS_SPAN_S)
		return (struct part_change){0};
	double span_s = end[-1].elapsed_s - first->elapsed_s;
	struct part_change change = {
		.census_count = end - first,
		.bytes_per_s = (sum_of_parts(end - 1, parts) - sum_of_parts(first, parts)) / span_s,
		.unexplained_per_s =
			(double)(end[-1].unexplained_bytes - first->unexplained_bytes) / span_s,
		.is_steady = true,
	};

	for (const struct census *census = first + 1; census < end; census++)
		change.is_steady &= sum_of_parts(census, parts) - sum_of_parts(census - 1, parts) >
				    MAX(change.bytes_per_s, 0) *
					    (census->elapsed_s - census[-1].elapsed_s) /
					    MINORITY_PARTS;
	return change;
}
