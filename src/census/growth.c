/* Finds the variables that grow from census to census, and computes their retained sizes. */
#include "census/growth.h"

#include "census/container_bounds.h"
#include "census/cupy_pools.h"
#include "census/retained.h"
#include "census/variable_parts.h"
#include "model/field_tables.h"
#include "runtime/cpython/reference_path_text.h"

#define MAX_GROWN_OWNERS 4
#define THREAD_ITEMS "Thread"
/*
 * One increase is not enough: a variable that holds a step's activations alternates between large
 * and small.
 */
#define LEAST_RISES 2
/* An estimated size counts as rising only if it rose by this many standard errors. */
#define LEAST_RISE_ERRORS 3
/*
 * A variable is only filling a fixed-size buffer or a bounded cache if that explains its growth to
 * within 1/FILLING_PARTS.
 */
#define FILLING_PARTS 4

static s64 size_when_full(s64 bytes, s64 items, s64 max_items)
{
	return (s64)MIN((double)bytes / (double)MAX(items, 1) * (double)max_items, FIELD_LIMIT);
}

static bool is_among(const GArray *containers, u32 node)
{
	array_for_each(const struct named_node, container, containers)
		if (container->node == node)
			return true;
	return false;
}

/* The bytes below one of `containers`, excluding those below other `containers` nested in it. */
static s64 own_weight(const struct survey *survey, const GArray *containers, u32 node)
{
	double bytes = survey->tree.weights[node];

	array_for_each(const struct named_node, inner, containers) {
		u32 above = inner->node;

		do
			above = survey->tree.parents[above];
		while (tree_is_node(above) && !is_among(containers, above));
		bytes -= above == node ? survey->tree.weights[inner->node] : 0;
	}
	return (s64)MAX(bytes, 0);
}

/*
 * Returns a container's retained size or, if most of its bytes are shared, all bytes below it.
 * Shared bytes are not freed with the container, but they still grow because of it.
 */
static struct variable_size size_of(const struct survey *survey, const GArray *containers,
				    const struct cut *cut, double now_s)
{
	const struct tally *tally = tally_at(&survey->tallies, survey->tallies.of_node[cut->from]);
	s64 below_bytes = own_weight(survey, containers, cut->from);

	if ((cut->host_bytes + cut->device_bytes) * 2 >= below_bytes)
		return (struct variable_size){now_s, cut->host_bytes,
					      .device_bytes = cut->device_bytes};
	if (tally->device_bytes > tally->host_bytes)
		return (struct variable_size){now_s, .device_bytes = below_bytes};
	return (struct variable_size){now_s, .host_bytes = below_bytes};
}

static void describe_container(struct survey *survey, struct variable_history *history,
			       const struct cut *cut, struct variable_size size,
			       struct holder *holder)
{
	const struct tally *tally = tally_at(&survey->tallies, survey->tallies.of_node[cut->from]);
	double items = (double)MAX(graph_length(&survey->graph, cut->from) ?: holder->items, 1);
	double share_per_s = holder->growth_items_per_s / items;

	holder->max_items = MAX(holder->max_items, census_max_length(survey, cut->from));
	if (holder->max_items != UNKNOWN)
		holder->bound_bytes =
			size_when_full(variable_bytes(&size), (s64)items, holder->max_items);
	holder->retained_bytes = cut->host_bytes;
	holder->retained_device_bytes = cut->device_bytes;
	if (variable_bytes(&size) * 2 >= tally_bytes(tally))
		holder->route = tally->route;
	if (variable_record_rates(variable_record_add(history->containers, holder->name, size,
						      survey->least_bytes),
				  holder))
		return;
	/* With only one census, assume that new items are as large as the existing ones. */
	holder->growth_bytes_per_s = (double)size.host_bytes * share_per_s;
	holder->device_growth_bytes_per_s = (double)size.device_bytes * share_per_s;
}

/*
 * Finds the node of a growing variable. It tries the name before the address, since the variable
 * may refer to a new container by now.
 */
static u32 node_of_holder(const struct survey *survey, const struct holder *holder)
{
	array_for_each(const struct tally, tally, survey->tallies.all)
		if (tally->node != NO_NODE && g_str_equal(tally->name, holder->name) &&
		    !g_strcmp0(tally->type, holder->type) &&
		    !(tally->more_nodes && holder->address))
			return tally->node;
	return graph_find_object(&survey->graph, holder->address);
}

/* Measures the containers in `out->holders`, except those that were replaced or not reached. */
static void measure_containers(struct survey *survey, struct variable_history *history,
			       double now_s, GArray *measured, struct snapshot *out)
{
	struct holder *holders[MAX_CUTS];
	struct cut cuts[MAX_CUTS];
	u32 count = 0;

	array_for_each(struct holder, holder, out->holders) {
		u32 node = node_of_holder(survey, holder);

		if (node == NO_NODE || count == MAX_CUTS ||
		    survey->tallies.of_node[node] == NO_TALLY ||
		    g_strcmp0(graph_label(&survey->graph, node)->name, holder->type))
			continue;
		cuts[count] = (struct cut){.from = node, .to = NO_NODE};
		holders[count++] = holder;
		g_array_append_val(measured, ((struct named_node){holder->name, node}));
	}
	if (count)
		census_try_cuts(&survey->graph, &survey->tree, cuts, count);
	for (u32 i = 0; i < count; i++)
		describe_container(survey, history, &cuts[i],
				   size_of(survey, measured, &cuts[i], now_s), holders[i]);
}

/*
 * Whether `out->holders` already lists the variable `name`, or a container inside it that accounts
 * for at least half of its growth, which `grown` has.
 */
static bool is_explained(const struct survey *survey, const struct snapshot *out, const char *name,
			 const struct holder *grown)
{
	array_for_each(const struct holder, holder, out->holders) {
		u32 node = graph_find_object(&survey->graph, holder->address);
		u32 tally = node == NO_NODE ? NO_TALLY : survey->tallies.of_node[node];

		if (g_str_equal(holder->name, name) ||
		    (tally != NO_TALLY &&
		     g_str_equal(tally_at(&survey->tallies, tally)->name, name) &&
		     (holder->growth_bytes_per_s + holder->device_growth_bytes_per_s) * 2 >=
			     grown->growth_bytes_per_s + grown->device_growth_bytes_per_s))
			return true;
	}
	return false;
}

static const struct tally *tally_named(const struct survey *survey, const char *name)
{
	array_for_each(const struct tally, tally, survey->tallies.all)
		if (g_str_equal(tally->name, name))
			return tally;
	return NULL;
}

/* Whether the variable `name` owns at least `least_bytes` of recently allocated blocks. */
static bool has_newer_blocks(const struct survey *survey, const struct snapshot *out,
			     const char *name)
{
	s64 bytes = 0;

	array_for_each(const struct owner_line, line, out->owner_lines)
		bytes += g_strcmp0(line->variable, name) ? 0 : line->bytes;
	return bytes >= survey->least_bytes;
}

/*
 * Returns the size at which a variable will level off, if it grows by filling fixed-size buffers or
 * bounded caches; otherwise UNKNOWN.
 */
static s64 filling_block_bytes(const struct variable_record *known)
{
	s64 gain_bytes = known->last.host_bytes - known->first.host_bytes;
	s64 filled_bytes = known->first.untouched_bytes - known->last.untouched_bytes;
	s64 cached_bytes = known->last.cached_bytes - known->first.cached_bytes;

	if (cached_bytes > 0 && gain_bytes - cached_bytes < gain_bytes / FILLING_PARTS)
		return known->last.host_bytes - known->last.cached_bytes +
		       known->last.full_cache_bytes;
	return ABS(gain_bytes - filled_bytes) < gain_bytes / FILLING_PARTS
		       ? known->last.host_bytes + known->last.untouched_bytes
		       : UNKNOWN;
}

/* A new array of u32: the nodes of all objects of that kind that have an owner. */
static GArray *list_objects(const struct survey *survey, enum object_kind kind)
{
	GArray *nodes = array_new(u32);

	for (u32 node = 0; node < survey->graph.nodes->len; node++) {
		const struct python_type *type = graph_label(&survey->graph, node)->type;

		if (type && type->kind == kind && survey->tallies.of_node[node] != NO_TALLY)
			g_array_append_val(nodes, node);
	}
	return nodes;
}

static void add_bounded_caches(const struct survey *survey, const GArray *caches,
			       const struct tally *tally, struct variable_size *size)
{
	struct python_heap *python = survey->subject->python;
	struct python_object cache;

	array_for_each(const u32, node, caches) {
		if (tally_at(&survey->tallies, survey->tallies.of_node[*node]) != tally ||
		    !python_heap_object(python, node_address(graph_node(&survey->graph, *node)),
					&cache) ||
		    python_max_length(python, &cache) < 0)
			continue;
		s64 bytes = (s64)survey->tree.weights[*node];

		size->cached_bytes += bytes;
		size->full_cache_bytes += size_when_full(bytes, python_length(python, &cache),
							 python_max_length(python, &cache));
	}
}

static void rename_lines(struct snapshot *out, const char *old_name, const char *name)
{
	array_for_each(struct owner_line, line, out->owner_lines)
		if (!g_strcmp0(line->variable, old_name))
			line->variable = name;
}

/*
 * A variable that gains no items is not what grows: something inside it is. Records the size of
 * each of its parts. If one has gained most of what `holder` has, returns a holder for that part,
 * and else `holder`.
 */
static struct holder narrow_to_part(const struct survey *survey, struct variable_history *history,
				    double now_s, const GArray *parts, struct holder holder,
				    struct snapshot *out)
{
	struct holder narrowed = holder;

	array_for_each(const struct variable_part, part, parts) {
		/* Calls of one function may be suspended in several variables. */
		g_autofree char *key = g_strconcat(holder.name, " ", part->name, NULL);
		const struct variable_record *known = variable_record_add(
			history->owners, key,
			(struct variable_size){now_s, .host_bytes = part->bytes,
					       .items = part->items,
					       .value_count = part->value_count},
			survey->least_bytes);

		if (holder.gained_items || holder.gained_bytes <= 0 ||
		    variable_record_gain(known) * 2 <= holder.gained_bytes ||
		    !variable_record_has_larger_values(known))
			continue;
		narrowed.name = snapshot_string(out, part->name);
		narrowed.type = snapshot_string(out, part->type);
		narrowed.is_user |= part->is_local;
		narrowed.items = part->items;
		narrowed.gained_items = known->last.items - known->first.items;
		narrowed.max_items = part->max_items;
		narrowed.retained_bytes =
			holder.device_growth_bytes_per_s > holder.growth_bytes_per_s ? 0
										     : part->bytes;
		narrowed.retained_device_bytes = part->bytes - narrowed.retained_bytes;
		narrowed.is_tentative &= narrowed.gained_items <= 0;
		if (part->max_items != UNKNOWN)
			narrowed.bound_bytes =
				size_when_full(part->bytes, part->items, part->max_items);
	}
	return narrowed;
}

static void add_grown_owners(const struct survey *survey, struct variable_history *history,
			     double now_s, struct snapshot *out)
{
	g_autoptr(GArray) caches = list_objects(survey, OBJECT_LRU_CACHE);
	g_autoptr(GArray) generators = list_objects(survey, OBJECT_GENERATOR);
	u32 added = 0;

	array_for_each(const struct census_owner, owner, out->owners) {
		if (owner->kind != OWNER_VARIABLE || !owner->type)
			continue;
		const struct tally *tally = tally_named(survey, owner->name);
		struct variable_size size = {
			now_s,
			owner->host_bytes,
			owner->device_bytes - tally->gradient_bytes,
			owner->items,
			.untouched_bytes = tally->untouched_bytes,
			.value_count = tally->more_nodes ? tally->more_nodes->len + 1 : 1};

		add_bounded_caches(survey, caches, tally, &size);
		const struct variable_record *known = variable_record_add(
			history->owners, owner->name, size,
			MAX(survey->least_bytes, LEAST_RISE_ERRORS * owner->error_bytes));
		struct holder holder = {
			.pid = owner->pid,
			.name = owner->name,
			.type = owner->type,
			.items = MAX(owner->items, 0),
			.gained_items = known->last.items - known->first.items,
			.gained_bytes = variable_record_gain(known),
			.retained_bytes = owner->retained_bytes,
			.retained_device_bytes = owner->retained_device_bytes,
			.route = owner->route,
			.max_items = tally->max_items,
			.bound_bytes = filling_block_bytes(known),
			.is_user = owner->is_user,
		};

		holder.is_tentative = known->rises < LEAST_RISES && holder.gained_items <= 0 &&
				      holder.bound_bytes == UNKNOWN;
		if (holder.max_items != UNKNOWN)
			holder.bound_bytes = size_when_full(variable_bytes(&known->last),
							    holder.items, holder.max_items);
		g_autoptr(GArray) parts = census_list_parts(survey, tally, generators);
		bool has_rates = variable_record_rates(known, &holder);

		/* If a local gains values and not size, the threads that have it pile up. */
		if (has_rates && strstr(holder.name, ".<locals>.") &&
		    !variable_record_has_larger_values(known))
			holder.item_types = THREAD_ITEMS;
		holder = narrow_to_part(survey, history, now_s, parts, holder, out);
		if (has_rates)
			holder.growth_items_per_s =
				(double)holder.gained_items / (now_s - known->first.time_s);
		else if (known->count == 1 && holder.items != holder.max_items &&
			 has_newer_blocks(survey, out, owner->name))
			holder.is_tentative = true;
		else
			continue;
		if (is_explained(survey, out, owner->name, &holder) || added++ >= MAX_GROWN_OWNERS)
			continue;
		rename_lines(out, owner->name, holder.name);
		g_array_append_val(out->holders, holder);
	}
}

static void rate_other_owners(const struct survey *survey, struct variable_history *history,
			      double now_s, struct snapshot *out)
{
	array_for_each(struct census_owner, owner, out->owners) {
		const struct tally *tally = tally_named(survey, owner->name);
		struct holder rates;

		if (owner->kind == OWNER_NATIVE ? g_strcmp0(owner->name, owner->type)
						: owner->kind != OWNER_MAPPING)
			continue;
		const struct variable_record *known = variable_record_add(
			history->owners, owner->name,
			(struct variable_size){now_s, owner->host_bytes,
					       .untouched_bytes = tally->untouched_bytes},
			MAX(survey->least_bytes, LEAST_RISE_ERRORS * owner->error_bytes));

		if (!variable_record_rates(known, &rates))
			continue;
		owner->growth_bytes_per_s = rates.growth_bytes_per_s;
		owner->bound_bytes = MAX(filling_block_bytes(known), 0);
	}
}

/*
 * Several variables can lead to a growing autograd graph, but rebinding a temporary frees nothing.
 * So `holder` is changed to the variable that carries the graph from step to step. That variable is
 * recognised by a statement that adds to it, such as `total += loss`.
 */
static void prefer_carrier(struct survey *survey, const GArray *lines, struct holder *holder,
			   struct snapshot *out)
{
	const struct tally *tally = tally_named(survey, holder->name);

	if (!tally || holder->address || holder->route != ROUTE_GRAPH || holder->kept_at.file ||
	    !tally_is_shared(tally))
		return;
	g_auto(GStrv) paths = g_strsplit(tally->paths ?: "", LIST_SEPARATOR, -1);

	for (char **path = paths; *path; path++) {
		struct holder other = *holder;

		if (g_str_has_suffix(*path, INTERNAL_STEP))
			(*path)[strlen(*path) - strlen(INTERNAL_STEP)] = 0;
		other.name = snapshot_string(out, *path);
		other.cleared_at = (struct statement){0};
		census_find_statements(survey, lines, &other, NO_NODE, out);
		if (!other.kept_at.file || snapshot_holder(out, other.pid, other.name))
			continue;
		other.retained_bytes = tally->host_bytes;
		other.retained_device_bytes = tally->device_bytes;
		rename_lines(out, holder->name, other.name);
		*holder = other;
		return;
	}
}

void census_describe_growth(struct survey *survey, struct variable_history *history, double now_s,
			    const GArray *lines, const GArray *blocks, struct snapshot *out)
{
	g_autoptr(GArray) containers = array_new(struct named_node);

	/*
	 * A variable is larger in a brief census, which gives it the library objects that it refers
	 * to. Forget the sizes from complete censuses, so that the difference is not taken for
	 * growth.
	 */
	if (survey->graph.is_brief && !history->is_of_brief_census)
		variable_history_prune(history, now_s);
	history->is_of_brief_census = survey->graph.is_brief;
	if (survey->subject->python)
		measure_containers(survey, history, now_s, containers, out);
	census_join_blocks(survey, containers, blocks, out);
	if (!survey->graph.partial)
		rate_other_owners(survey, history, now_s, out);
	if (!survey->graph.partial && survey->subject->python)
		add_grown_owners(survey, history, now_s, out);
	variable_history_prune(history, now_s);
	if (!survey->subject->python)
		return;
	array_for_each(struct holder, holder, out->holders) {
		u32 node = node_of_holder(survey, holder);

		holder->is_in_gpu_layer = holder->device_growth_bytes_per_s > 0 &&
					  census_is_mostly_cupy(survey, node);
		/* No statement adds to a local that grows only with the number of threads. */
		if (holder->address || g_strcmp0(holder->item_types, THREAD_ITEMS))
			census_find_statements(survey, lines, holder, node, out);
		prefer_carrier(survey, lines, holder, out);
	}
}
