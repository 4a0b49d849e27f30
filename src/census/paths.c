/*
 * Finds the reference paths that keep an owner alive. It samples nodes of the owner, weighted by
 * bytes, and finds a path to one. It then simulates the statement that breaks that path, and
 * repeats until almost none of the sampled nodes is reachable.
 */
#include "census/paths.h"

#include "base/memory_quota.h"
#include "census/cupy_pools.h"
#include "census/suggest_del_statement.h"
#include "census/vllm_shutdown.h"

#define MAX_SEARCHED_OWNERS 12
#define MAX_NAMED_OWNERS 100
#define PICKED_NODES 40
/* The search ends once at most this many of the sampled nodes (5%) are still reachable. */
#define LEFT_NODES 2
#define MAX_PATHS 24
#define MAX_ANCESTORS (1 << 18)
#define MAX_CHAIN_NODES 4096

/* The graph's edges reversed: for each node, the nodes that point to it. */
struct referrers {
	u32 *ends; /* by node: where its part of `nodes` ends, and the next node's part starts */
	u32 *nodes;
};

struct ancestor {
	u64 key;
	u32 round;  /* the last pass of the search that reached this node */
	u32 parent; /* its parent in that pass; or NO_NODE */
	u32 picks;  /* how often the node was sampled */
};

struct path_search {
	struct survey *survey;
	u32 tally;
	struct table ancestors;
	GArray *roots;          /* u32: the ancestors that are roots */
	struct table cut_edges; /* u64: the index of each removed edge, plus one */
	GHashTable *cut_names;
	GString *paths, *statements;
	bool can_release;
	bool needs_shutdown, has_shutdown; /* see vllm_shutdown.h */
	u32 round;
};

static struct referrers list_referrers(const struct graph *graph)
{
	struct referrers all = {g_new0(u32, graph->nodes->len + 1),
				g_new(u32, graph->edges->len + 1)};
	u32 total = 0;

	for (u32 i = 0; i < graph->nodes->len; i++)
		graph_for_each_edge(edge, graph, i)
			all.ends[edge->target] += edge->strength != STRENGTH_NONE;
	for (u32 i = 0; i < graph->nodes->len; i++) {
		total += all.ends[i];
		all.ends[i] = total - all.ends[i];
	}
	for (u32 i = 0; i < graph->nodes->len; i++)
		graph_for_each_edge(edge, graph, i)
			if (edge->strength != STRENGTH_NONE)
				all.nodes[all.ends[edge->target]++] = i;
	return all;
}

static struct ancestor *ancestor_of(const struct path_search *search, u32 node)
{
	return table_find(&search->ancestors, node + 1ULL);
}

static bool is_in_owner(const struct path_search *search, u32 node)
{
	const struct tallies *tallies = &search->survey->tallies;

	return tally_is_inside(tallies, tallies->of_node[node], search->tally);
}

/*
 * Lays the bytes of the subtree of `node` end to end, and returns the node that has the byte at
 * `offset`.
 */
static u32 node_at_offset(const struct survey *survey, u32 node, double offset)
{
	for (u32 depth = 0, above = NO_NODE; above != node && depth < MAX_CHAIN_NODES; depth++) {
		above = node;
		graph_for_each_edge(edge, &survey->graph, above) {
			if (survey->tree.parents[edge->target] != above)
				continue;
			if (offset < survey->tree.weights[edge->target]) {
				node = edge->target;
				break;
			}
			offset -= survey->tree.weights[edge->target];
		}
	}
	return node;
}

static void add_ancestor(struct path_search *search, GArray *queue, u32 node)
{
	bool added;

	table_put(&search->ancestors, node + 1ULL, &added);
	if (added)
		g_array_append_val(queue, node);
}

static u32 picked_node(const struct survey *survey, u32 top, u32 number)
{
	return node_at_offset(survey, top,
			      survey->tree.weights[top] * (number + 0.5) / PICKED_NODES);
}

/* Whether a brief census may have missed a path to the owner. */
static bool may_lack_path(const struct survey *survey, u32 top)
{
	u32 count = 0;

	for (u32 i = 0; survey->graph.is_brief && i < PICKED_NODES; i++)
		count += graph_node(&survey->graph, picked_node(survey, top, i))
				 ->may_be_kept_elsewhere;
	return count > LEFT_NODES;
}

/*
 * Samples the owner's nodes, and collects all nodes that lead to them. Returns false if there are
 * MAX_ANCESTORS or more.
 */
static bool find_ancestors(struct path_search *search, const struct referrers *referrers)
{
	const struct survey *survey = search->survey;
	u32 top = tally_at(&survey->tallies, search->tally)->node;
	g_autoptr(GArray) queue = array_new(u32);

	for (u32 i = 0; i < PICKED_NODES; i++) {
		u32 node = picked_node(survey, top, i);

		add_ancestor(search, queue, node);
		ancestor_of(search, node)->picks++;
	}
	for (u32 at = 0; at < queue->len && queue->len < MAX_ANCESTORS; at++) {
		u32 node = g_array_index(queue, u32, at), parent = survey->tree.parents[node];

		if (parent == PARENT_ROOT || parent == PARENT_UNKNOWN)
			g_array_append_val(search->roots, node);
		else
			for (u32 i = node ? referrers->ends[node - 1] : 0;
			     i < referrers->ends[node]; i++)
				add_ancestor(search, queue, referrers->nodes[i]);
	}
	return queue->len < MAX_ANCESTORS;
}

static u64 key_of_edge(const struct graph *graph, const struct edge *edge)
{
	return edge - (const struct edge *)(void *)graph->edges->data + 1;
}

static bool leads_on(const struct path_search *search, const struct edge *edge)
{
	return edge->strength != STRENGTH_NONE && ancestor_of(search, edge->target) &&
	       !table_find(&search->cut_edges, key_of_edge(&search->survey->graph, edge));
}

static bool has_several(void *context, u32 node)
{
	const struct path_search *search = context;
	u32 count = 0;

	graph_for_each_edge(edge, &search->survey->graph, node)
		count += leads_on(search, edge);
	return count > 1;
}

static void reach(struct path_search *search, GArray *queue, u32 node, u32 parent)
{
	struct ancestor *ancestor = ancestor_of(search, node);

	if (ancestor->round == search->round)
		return;
	ancestor->round = search->round;
	ancestor->parent = parent;
	g_array_append_val(queue, node);
}

/* Returns the sampled node nearest to a root; or NO_NODE if at most LEFT_NODES are reachable. */
static u32 find_kept_node(struct path_search *search)
{
	g_autoptr(GArray) queue = array_new(u32);
	u32 nearest = NO_NODE, count = 0;

	search->round++;
	array_for_each(const u32, root, search->roots)
		reach(search, queue, *root, NO_NODE);
	for (u32 at = 0; at < queue->len; at++) {
		u32 node = g_array_index(queue, u32, at);

		count += ancestor_of(search, node)->picks;
		if (count && nearest == NO_NODE)
			nearest = node;
		graph_for_each_edge(edge, &search->survey->graph, node)
			if (leads_on(search, edge))
				reach(search, queue, edge->target, node);
	}
	return count > LEFT_NODES ? nearest : NO_NODE;
}

/*
 * Returns the nodes on the path from a root towards `node`, ending at the first one that belongs to
 * the owner.
 */
static GArray *chain_to(const struct path_search *search, u32 node, bool by_tree)
{
	GArray *chain = array_new(u32);

	for (; tree_is_node(node); node = by_tree ? search->survey->tree.parents[node]
						  : ancestor_of(search, node)->parent) {
		if (is_in_owner(search, node))
			g_array_set_size(chain, 0);
		g_array_prepend_val(chain, node);
		if (chain->len == MAX_CHAIN_NODES)
			break;
	}
	return chain;
}

static void cut(struct path_search *search, const GArray *chain, const struct release *release)
{
	const struct graph *graph = &search->survey->graph;
	u32 position = MIN(release->position, chain->len - 1);
	u32 to = g_array_index(chain, u32, position);
	bool cuts_all = release->empties || !position;

	graph_for_each_edge(edge, graph, cuts_all ? to : g_array_index(chain, u32, position - 1)) {
		if (!leads_on(search, edge) || (!cuts_all && edge->target != to))
			continue;
		table_put(&search->cut_edges, key_of_edge(graph, edge), NULL);
		if (!cuts_all)
			return;
	}
}

static void add_line(GString *list, const char *text)
{
	g_auto(GStrv) known = g_strsplit(list->str, LIST_SEPARATOR, -1);
	g_autoptr(GString) line = g_string_new(text);

	/* IPython's users know its shell object as get_ipython(). */
	g_string_replace(line, "get_ipython.__self__", "get_ipython()", 1);
	if (!strstr(text, LIST_SEPARATOR) &&
	    !g_strv_contains((const char *const *)known, line->str))
		g_string_append_printf(list, "%s%s", list->len ? LIST_SEPARATOR : "", line->str);
}

static void take_path(struct path_search *search, u32 node, bool is_own_name)
{
	g_autoptr(GArray) chain = chain_to(search, node, is_own_name);
	g_auto(PathName) name = path_name_of(search->survey, chain, search->cut_names);
	struct release release =
		release_for(search->survey, chain, &name, is_own_name, has_several, search);
	struct shutdown_path shutdown = vllm_shutdown_path(search->survey, chain, &name);

	add_line(search->paths, name.root ? name.text->str : "<native code>");
	search->has_shutdown |= shutdown.is_finalizer;
	/* Cut it before the engine, so that the user's paths to that engine are still found. */
	if (shutdown.position && !is_own_name && !release.statement) {
		search->needs_shutdown = true;
		cut(search, chain, &(struct release){.position = shutdown.position});
		return;
	}
	if (release.statement)
		add_line(search->statements, release.statement);
	if (release.name_end)
		g_hash_table_add(search->cut_names, g_strndup(name.text->str, release.name_end));
	search->can_release &= release.statement != NULL;
	cut(search, chain, &release);
	g_free(release.statement);
}

static void take_other_paths(struct path_search *search)
{
	for (u32 count = 1, node; (node = find_kept_node(search)) != NO_NODE; count++) {
		if (count == MAX_PATHS) {
			search->can_release = false;
			return;
		}
		take_path(search, node, false);
	}
}

/* Adds the statements that return a freed owner's GPU memory from the caches to the driver. */
static void empty_caches(const struct census_subject *subject, const struct tally *tally,
			 GString *statements)
{
	bool has_pytorch = false;

	array_for_each(const struct census_cache, cache, subject->caches) {
		g_autofree char *for_cupy = cupy_release_statements(cache);
		g_auto(GStrv) lines = g_strsplit(for_cupy ?: "", LIST_SEPARATOR, -1);

		has_pytorch |= cache->framework == FRAMEWORK_PYTORCH;
		if (tally->ordinal == (s32)cache->ordinal || tally->ordinal == MIXED_DEVICES)
			for (char **line = lines; *line; line++)
				add_line(statements, *line);
	}
	if (has_pytorch)
		add_line(statements, EMPTY_CACHE_STATEMENT);
}

/*
 * Sets an owner's `paths` and `release`. If `referrers` is NULL, only the path that names the owner
 * is given.
 */
static void describe(struct survey *survey, u32 index, const struct referrers *referrers)
{
	struct tally *tally = tally_at(&survey->tallies, index);
	struct path_search search = {
		survey,
		index,
		TABLE_OF(struct ancestor),
		array_new(u32),
		TABLE_OF(u64),
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		g_string_new(NULL),
		g_string_new(NULL),
		.can_release = tally->retained_bytes != UNKNOWN && !tally_is_shared(tally),
	};
	bool searches = referrers && find_ancestors(&search, referrers);

	search.can_release |= searches;
	take_path(&search, tally->node, true);
	if (searches)
		take_other_paths(&search);
	search.can_release &= !may_lack_path(survey, tally->node);
	search.can_release &= !search.needs_shutdown || search.has_shutdown;
	/* How much the finalizer would free is not known. */
	if (search.has_shutdown)
		tally->retained_bytes = tally->retained_device_bytes = UNKNOWN;
	add_line(search.statements, collect_statement(survey));
	if (tally->device_bytes)
		empty_caches(survey->subject, tally, search.statements);
	tally->paths = g_string_free(search.paths, FALSE);
	tally->release = g_string_free(search.statements, !search.can_release);
	table_clear(&search.ancestors);
	table_clear(&search.cut_edges);
	g_array_unref(search.roots);
	g_hash_table_unref(search.cut_names);
}

static void add_caches_to_garbage(const struct census_subject *subject, struct tally *garbage)
{
	GString *statements = g_string_new(garbage->release);

	empty_caches(subject, garbage, statements);
	g_free(garbage->release);
	garbage->release = g_string_free(statements, FALSE);
}

void census_find_paths(struct survey *survey, const GArray *ranked)
{
	const struct graph *graph = &survey->graph;
	struct referrers referrers = {0};
	u32 searched_count = 0;

	for (u32 i = 0; i < MIN(ranked->len, MAX_NAMED_OWNERS); i++) {
		u32 index = g_array_index(ranked, u32, i);
		const struct tally *tally = tally_at(&survey->tallies, index);
		bool is_searched = (!survey->is_for_growth || tally->route == ROUTE_GRAPH) &&
				   tally_is_shared(tally) && !tally->variance &&
				   searched_count++ < MAX_SEARCHED_OWNERS;

		if (tally->kind == OWNER_GARBAGE && tally->device_bytes)
			add_caches_to_garbage(survey->subject, tally_at(&survey->tallies, index));
		if (tally->node == NO_NODE || tally->more_nodes)
			continue;
		if (is_searched && !referrers.ends &&
		    quota_permits((graph->nodes->len + (s64)graph->edges->len) * (s64)sizeof(u32),
				  OMITTED_CENSUS))
			referrers = list_referrers(graph);
		describe(survey, index, is_searched && referrers.ends ? &referrers : NULL);
	}
	g_free(referrers.ends);
	g_free(referrers.nodes);
}
