/* Records each size that a census gives, and derives gains and rates from the records. */
#include "census/variable_history.h"

/* Over a shorter time, a difference in size is mostly due to rounding to whole pages. */
#define LEAST_SPAN_S 1.5
/* A variable that loses 1/FALL_PARTS of its size starts a new record. */
#define FALL_PARTS 10

struct variable_history *variable_history_open(void)
{
	struct variable_history *history = g_new0(struct variable_history, 1);

	history->owners = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	history->containers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	return history;
}

void variable_history_close(struct variable_history *history)
{
	g_hash_table_unref(history->owners);
	g_hash_table_unref(history->containers);
	g_free(history);
}

const struct variable_record *variable_record_add(GHashTable *records, const char *name,
						  struct variable_size now, s64 least_bytes)
{
	struct variable_record *known = g_hash_table_lookup(records, name);

	if (!known)
		g_hash_table_insert(records, g_strdup(name),
				    known = g_new0(struct variable_record, 1));
	s64 gain_bytes = variable_bytes(&now) - variable_bytes(&known->last);

	if (!known->last.time_s || -gain_bytes > variable_bytes(&known->last) / FALL_PARTS)
		*known = (struct variable_record){.first = now, .count = known->count};
	else
		known->rises += gain_bytes >= least_bytes;
	known->last = now;
	known->count++;
	return known;
}

static gboolean was_missed(G_GNUC_UNUSED void *name, void *known, void *now_s)
{
	return ((struct variable_record *)known)->last.time_s < *(double *)now_s;
}

void variable_history_prune(struct variable_history *history, double now_s)
{
	g_hash_table_foreach_remove(history->owners, was_missed, &now_s);
	g_hash_table_foreach_remove(history->containers, was_missed, &now_s);
}

bool variable_record_rates(const struct variable_record *known, struct holder *holder)
{
	double span_s = known->last.time_s - known->first.time_s;

	if (span_s < LEAST_SPAN_S || !known->rises)
		return false;
	holder->growth_bytes_per_s =
		(double)MAX(known->last.host_bytes - known->first.host_bytes, 0) / span_s;
	holder->device_growth_bytes_per_s =
		(double)MAX(known->last.device_bytes - known->first.device_bytes, 0) / span_s;
	return true;
}

bool variable_record_has_larger_values(const struct variable_record *known)
{
	double each_bytes =
		(double)variable_bytes(&known->first) / (double)MAX(known->first.value_count, 1);
	double new_bytes =
		each_bytes * (double)(known->last.value_count - known->first.value_count);

	return new_bytes * 2 < (double)variable_record_gain(known);
}
