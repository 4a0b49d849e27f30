/* Remembers each variable's size by its name, and measures holders by emptying them in thought. */
#include "census/growth.h"

#include "census/retained.h"
#include "model/fields.h"

#define MAX_GROWN_OWNERS 4
/* Over less time, a difference is mostly the rounding to pages. */
#define LEAST_SPAN_S 1.5
/* A variable that has a step's activations is large in one census and small in the next. */
#define LEAST_RISES 2
#define FALL_PARTS 10
/* A buffer is being filled if its size changes by less than this part of what it gains. */
#define FILLING_PARTS 4

struct variable_size {
	double time_s;
	s64 host_bytes, device_bytes, items;
	s64 untouched_bytes;
};

struct variable_record {
	struct variable_size first, last; /* since it last fell */
	u32 rises;
};

struct variable_history {
	GHashTable *owners, *containers; /* struct variable_record by name */
};

struct variable_history *variable_history_open(void)
{
	struct variable_history *history = g_new(struct variable_history, 1);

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

static s64 sum_of(const struct variable_size *size)
{
	return size->host_bytes + size->device_bytes;
}

static const struct variable_record *record(GHashTable *records, const char *name,
					    struct variable_size now, s64 least_bytes)
{
	struct variable_record *known = g_hash_table_lookup(records, name);

	if (!known)
		g_hash_table_insert(records, g_strdup(name),
				    known = g_new0(struct variable_record, 1));
	s64 gain_bytes = sum_of(&now) - sum_of(&known->last);

	if (!known->last.time_s || -gain_bytes > sum_of(&known->last) / FALL_PARTS)
		*known = (struct variable_record){.first = now};
	else
		known->rises += gain_bytes >= least_bytes;
	known->last = now;
	return known;
}

static gboolean was_missed(G_GNUC_UNUSED void *name, void *known, void *now_s)
{
	return ((struct variable_record *)known)->last.time_s < *(double *)now_s;
}

static bool set_rates(struct holder *holder, const struct variable_record *known)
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

/* What it shares with another container is not freed with it, and yet grows because of it. */
static struct variable_size size_of(const struct survey *survey, const struct cut *cut,
				    double now_s)
{
	const struct tally *tally = tally_at(&survey->tallies, survey->tallies.of_node[cut->from]);
	s64 below_bytes = (s64)survey->tree.weights[cut->from];

	if ((cut->host_bytes + cut->device_bytes) * 2 >= below_bytes)
		return (struct variable_size){now_s, cut->host_bytes,
					      .device_bytes = cut->device_bytes};
	if (tally->device_bytes > tally->host_bytes)
		return (struct variable_size){now_s, .device_bytes = below_bytes};
	return (struct variable_size){now_s, .host_bytes = below_bytes};
}

static void describe_container(struct survey *survey, struct variable_history *history,
			       const struct cut *cut, double now_s, struct holder *holder)
{
	struct variable_size size = size_of(survey, cut, now_s);
	const struct tally *tally = tally_at(&survey->tallies, survey->tallies.of_node[cut->from]);
	double items = (double)MAX(graph_length(&survey->graph, cut->from) ?: holder->items, 1);
	double share_per_s = holder->growth_items_per_s / items;

	if (holder->max_items != UNKNOWN)
		holder->bound_bytes = (s64)MIN(
			(double)sum_of(&size) / items * (double)holder->max_items, FIELD_LIMIT);
	holder->retained_bytes = cut->host_bytes;
	holder->retained_device_bytes = cut->device_bytes;
	if (sum_of(&size) * 2 >= tally_bytes(tally))
		holder->route = tally->route;
	if (set_rates(holder, record(history->containers, holder->name, size, survey->least_bytes)))
		return;
	/* Until a second census, new items are taken to be like the old ones. */
	holder->growth_bytes_per_s = (double)size.host_bytes * share_per_s;
	holder->device_growth_bytes_per_s = (double)size.device_bytes * share_per_s;
}

/* Those whose container has been replaced since, or was not reached, stay unmeasured. */
static void measure_containers(struct survey *survey, struct variable_history *history,
			       double now_s, struct snapshot *out)
{
	struct holder *holders[MAX_CUTS];
	struct cut cuts[MAX_CUTS];
	u32 count = 0;

	array_for_each(struct holder, holder, out->holders) {
		u32 node = graph_find_object(&survey->graph, holder->address);

		array_for_each(const struct tally, tally, survey->tallies.all)
			if (tally->node != NO_NODE && g_str_equal(tally->name, holder->name))
				node = tally->node;
		if (node == NO_NODE || count == MAX_CUTS ||
		    survey->tallies.of_node[node] == NO_TALLY ||
		    g_strcmp0(graph_label(&survey->graph, node)->name, holder->type))
			continue;
		cuts[count] = (struct cut){.from = node, .to = NO_NODE};
		holders[count++] = holder;
	}
	if (count)
		census_try_cuts(&survey->graph, &survey->tree, cuts, count);
	for (u32 i = 0; i < count; i++)
		describe_container(survey, history, &cuts[i], now_s, holders[i]);
}

/* Whether a holder that is already listed is this owner, or is in it and has most of its growth. */
static bool is_explained(const struct survey *survey, const struct snapshot *out,
			 const struct holder *grown)
{
	array_for_each(const struct holder, holder, out->holders) {
		u32 node = graph_find_object(&survey->graph, holder->address);
		u32 tally = node == NO_NODE ? NO_TALLY : survey->tallies.of_node[node];

		if (g_str_equal(holder->name, grown->name) ||
		    (tally != NO_TALLY &&
		     g_str_equal(tally_at(&survey->tallies, tally)->name, grown->name) &&
		     (holder->growth_bytes_per_s + holder->device_growth_bytes_per_s) * 2 >=
			     grown->growth_bytes_per_s + grown->device_growth_bytes_per_s))
			return true;
	}
	return false;
}

static s64 untouched_bytes_of(const struct survey *survey, const char *name)
{
	array_for_each(const struct tally, tally, survey->tallies.all)
		if (g_str_equal(tally->name, name))
			return tally->untouched_bytes;
	return 0;
}

/* The size of a variable's buffers, if its gain is pages that arrive inside them; or UNKNOWN. */
static s64 filling_block_bytes(const struct variable_record *known)
{
	s64 gain_bytes = known->last.host_bytes - known->first.host_bytes;
	s64 filled_bytes = known->first.untouched_bytes - known->last.untouched_bytes;

	return ABS(gain_bytes - filled_bytes) < gain_bytes / FILLING_PARTS
		       ? known->last.host_bytes + known->last.untouched_bytes
		       : UNKNOWN;
}

static void add_grown_owners(const struct survey *survey, struct variable_history *history,
			     double now_s, struct snapshot *out)
{
	u32 added = 0;

	array_for_each(const struct census_owner, owner, out->owners) {
		if (owner->kind != OWNER_VARIABLE || !owner->type)
			continue;
		const struct variable_record *known =
			record(history->owners, owner->name,
			       (struct variable_size){now_s, owner->host_bytes, owner->device_bytes,
						      owner->items,
						      untouched_bytes_of(survey, owner->name)},
			       survey->least_bytes);
		struct holder holder = {
			.pid = owner->pid,
			.name = owner->name,
			.type = owner->type,
			.items = MAX(owner->items, 0),
			.gained_items = known->last.items - known->first.items,
			.gained_bytes = sum_of(&known->last) - sum_of(&known->first),
			.retained_bytes = owner->retained_bytes,
			.retained_device_bytes = owner->retained_device_bytes,
			.route = owner->route,
			.max_items = UNKNOWN,
			.bound_bytes = filling_block_bytes(known),
			.is_user = owner->is_user,
		};

		holder.is_tentative = known->rises < LEAST_RISES && holder.gained_items <= 0 &&
				      holder.bound_bytes == UNKNOWN;
		if (!set_rates(&holder, known) || is_explained(survey, out, &holder) ||
		    added++ >= MAX_GROWN_OWNERS)
			continue;
		holder.growth_items_per_s =
			(double)holder.gained_items / (now_s - known->first.time_s);
		g_array_append_val(out->holders, holder);
	}
}

void census_describe_growth(struct survey *survey, struct variable_history *history, double now_s,
			    const GArray *lines, struct snapshot *out)
{
	if (!survey->subject->python)
		return;
	measure_containers(survey, history, now_s, out);
	if (!survey->graph.partial)
		add_grown_owners(survey, history, now_s, out);
	g_hash_table_foreach_remove(history->owners, was_missed, &now_s);
	g_hash_table_foreach_remove(history->containers, was_missed, &now_s);
	array_for_each(struct holder, holder, out->holders)
		census_find_statements(survey, lines, holder, out);
}
