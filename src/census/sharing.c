/*
 * Finds the memory that variables share. It computes each variable's retained size, and traces the
 * other references into the variable back to a name.
 */
#include "census/sharing.h"

#include "census/retained.h"
#include "census/variables.h"

#define MAX_SHARERS 4
#define MAX_CLIMB_STEPS 64

/* Another variable that refers into the owner `tally`, and how many bytes it reaches there. */
struct sharer {
	u64 key;
	u32 tally;
	u32 other; /* the other variable's tally; if NO_TALLY, the next two fields identify it */
	u32 namespace, node; /* the other variable's namespace, and its object */
	double bytes;
};

static void measure(struct survey *survey, const GArray *ranked)
{
	struct cut cuts[MAX_CUTS];
	struct tally *tallies[MAX_CUTS];
	u32 count = 0;

	array_for_each(const u32, index, ranked) {
		struct tally *tally = tally_at(&survey->tallies, *index);

		if (tally->node == NO_NODE || count == MAX_CUTS)
			continue;
		cuts[count] = (struct cut){.from = survey->tree.parents[tally->node],
					   .to = tally->node,
					   .more_targets = tally->more_nodes};
		tallies[count++] = tally;
	}
	census_try_cuts(&survey->graph, &survey->tree, cuts, count);
	for (u32 i = 0; i < count; i++) {
		tallies[i]->retained_bytes = cuts[i].host_bytes;
		tallies[i]->retained_device_bytes = cuts[i].device_bytes;
	}
}

static void add_sharer(const struct survey *survey, struct table *sharers, u32 from, u32 to,
		       u32 tally, double bytes)
{
	struct sharer found = {.tally = tally,
			       .other = survey->tallies.of_node[from],
			       .namespace = from,
			       .node = to};
	const struct tally *other = tally_at(&survey->tallies, found.other);

	if (other->kind == OWNER_GARBAGE || tally_is_inside(&survey->tallies, found.other, tally))
		return;
	if (other->kind != OWNER_NATIVE &&
	    (other->node == NO_NODE || tally_bytes(other) < survey->least_bytes)) {
		found.other = NO_TALLY;
		for (u32 steps = 0; tree_is_node(survey->tree.parents[found.namespace]); steps++) {
			if (steps == MAX_CLIMB_STEPS)
				return;
			found.node = found.namespace;
			found.namespace = survey->tree.parents[found.namespace];
		}
	}
	found.key =
		hash_mix(hash_mix(0, (u64)tally << 32 | found.other),
			 found.other == NO_TALLY ? (u64)found.namespace << 32 | found.node : 0) |
		1;
	struct sharer *entry = table_put(sharers, found.key, NULL);

	found.bytes = entry->bytes + bytes;
	*entry = found;
}

/* Returns, by node, whether it is inside an owner that is shared. */
static bool *mark_shared(const struct survey *survey)
{
	const struct tallies *tallies = &survey->tallies;
	bool *is_shared = g_new0(bool, survey->graph.nodes->len + 1);

	for (u32 node = 0; node < survey->graph.nodes->len; node++)
		for (u32 tally = tallies->of_node[node]; tally != NO_TALLY && !is_shared[node];
		     tally = tally_at(tallies, tally)->parent)
			is_shared[node] = tally_is_shared(tally_at(tallies, tally));
	return is_shared;
}

static bool leads_to_shared(const bool *is_shared, const struct edge *edge)
{
	return is_shared[edge->target] && edge->strength != STRENGTH_NONE;
}

/*
 * Estimates the bytes that each node reaches: its subtree, plus the shared subtrees that it points
 * to, as a view points to its base.
 */
static float *reach_of_nodes(const struct survey *survey, const bool *is_shared)
{
	const struct tree *tree = &survey->tree;
	float *reach = g_new0(float, survey->graph.nodes->len + 1);

	for (u32 node = 0; node < survey->graph.nodes->len; node++) {
		reach[node] = (float)graph_bytes(&survey->graph, node);
		graph_for_each_edge(edge, &survey->graph, node)
			if (leads_to_shared(is_shared, edge) && tree->parents[edge->target] != node)
				reach[node] += (float)tree->weights[edge->target];
	}
	for (u32 i = tree->order->len; i--;) {
		u32 node = g_array_index(tree->order, u32, i);

		if (tree_is_node(tree->parents[node]))
			reach[tree->parents[node]] += reach[node];
	}
	return reach;
}

/* A reference into a part of a variable counts as sharing for the enclosing variables too. */
static void find_sharers(const struct survey *survey, struct table *sharers)
{
	const struct tallies *tallies = &survey->tallies;
	g_autofree bool *is_shared = mark_shared(survey);
	g_autofree float *reach = reach_of_nodes(survey, is_shared);

	array_for_each(const u32, from, survey->tree.order) {
		graph_prefetch(&survey->graph, survey->tree.order, from);
		graph_for_each_edge(edge, &survey->graph, *from) {
			/*
			 * Skip a node's edge from its own parent, unless that is a namespace, which
			 * may have a second name for the node.
			 */
			if (!leads_to_shared(is_shared, edge) ||
			    (survey->tree.parents[edge->target] == *from &&
			     survey->tree.parents[*from] != PARENT_ROOT))
				continue;
			for (u32 tally = tallies->of_node[edge->target];
			     tally != NO_TALLY && tally != tallies->of_node[*from];
			     tally = tally_at(tallies, tally)->parent)
				if (tally_is_shared(tally_at(tallies, tally)))
					add_sharer(survey, sharers, *from, edge->target, tally,
						   reach[edge->target]);
		}
	}
}

static void add_name(struct tally *tally, const char *name)
{
	g_auto(GStrv) known =
		g_strsplit(tally->shared_with ? tally->shared_with->str : "", LIST_SEPARATOR, -1);

	if (g_strv_length(known) >= MAX_SHARERS || g_str_equal(name, tally->name) ||
	    g_strv_contains((const char *const *)known, name) || strstr(name, LIST_SEPARATOR))
		return;
	if (tally->shared_with)
		g_string_append_printf(tally->shared_with, LIST_SEPARATOR "%s", name);
	else
		tally->shared_with = g_string_new(name);
}

static void name_sharer(struct survey *survey, const struct sharer *sharer)
{
	struct tally *tally = tally_at(&survey->tallies, sharer->tally);
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

	if (sharer->other != NO_TALLY)
		add_name(tally, tally_at(&survey->tallies, sharer->other)->name);
	array_for_each(const struct namespace, namespace, survey->graph.namespaces)
		if (sharer->other == NO_TALLY && namespace->node == sharer->namespace)
			census_name_variables(survey, namespace, sharer->node, names);
	pointers_for_each(char, name, names)
		add_name(tally, name);
}

static int by_bytes(const void *left, const void *right)
{
	return COMPARE(((const struct sharer *)right)->bytes, ((const struct sharer *)left)->bytes);
}

void census_describe_sharing(struct survey *survey, const GArray *ranked)
{
	struct table sharers = TABLE_OF(struct sharer);
	g_autoptr(GArray) large = array_new(struct sharer);

	measure(survey, ranked);
	find_sharers(survey, &sharers);
	table_for_each(const struct sharer, sharer, &sharers)
		if (sharer->bytes >=
		    (double)tally_bytes(tally_at(&survey->tallies, sharer->tally)) *
			    LEAST_SHARED_FRACTION)
			g_array_append_val(large, *sharer);
	g_array_sort(large, by_bytes);
	for (u32 i = 0; i < MIN(large->len, MAX_CUTS * MAX_SHARERS * 4); i++)
		name_sharer(survey, &g_array_index(large, struct sharer, i));
	table_clear(&sharers);
}
