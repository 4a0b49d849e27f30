/*
 * Finds cycles that Python's garbage collector cannot free. The collector does not look into
 * NumPy's arrays of objects, and does not go from one node of an autograd graph to the next.
 * Tarjan's search for strongly connected components finds the cycles that have such an edge.
 */
#include "census/uncollectable.h"

/* The value in `orders` for a node whose component is complete. */
#define FINISHED UINT32_MAX

struct cycle_visit {
	u32 node, next_edge;
	u32 lowest_order; /* the lowest of `orders` among the unfinished nodes it reaches */
};

struct cycle_search {
	const struct graph *graph;
	const u32 *parents;
	u32 *orders;         /* by node: when it was first visited, from 1 */
	u32 *certain_counts; /* by node: how many edges to it are not guessed */
	u32 visited_count;
	GArray *path;       /* struct cycle_visit */
	GArray *unfinished; /* u32 */
	GArray *cycles;
};

/*
 * Whether the search follows an edge. A guessed pointer is stale if certain ones already account
 * for its target's whole reference count.
 */
static bool is_followed(const struct cycle_search *search, const struct edge *edge)
{
	u32 references = graph_node(search->graph, edge->target)->references;

	return search->parents[edge->target] == PARENT_NONE &&
	       search->orders[edge->target] != FINISHED &&
	       (edge->strength < STRENGTH_GUESSED ||
		(edge->strength == STRENGTH_GUESSED &&
		 (!references || references > search->certain_counts[edge->target])));
}

static void start_visit(struct cycle_search *search, u32 node)
{
	struct cycle_visit visit = {node, 0, ++search->visited_count};

	search->orders[node] = visit.lowest_order;
	g_array_append_val(search->path, visit);
	g_array_append_val(search->unfinished, node);
}

/* Pops one strongly connected component: the nodes in `unfinished` from `head` on. */
static void finish_component(struct cycle_search *search, u32 head)
{
	u32 array = NO_NODE, object = NO_NODE, graph_node_count = 0, size = 0, node;

	do {
		node = g_array_index(search->unfinished, u32, search->unfinished->len - ++size);
		const struct label *label = graph_label(search->graph, node);

		search->orders[node] = FINISHED;
		graph_node_count += label->torch == TORCH_NODE;
		if (label->role == LABEL_ARRAY)
			array = node;
		else if (label->type && label->role == LABEL_PLAIN)
			object = node;
	} while (node != head);
	g_array_set_size(search->unfinished, search->unfinished->len - size);
	bool has_itself = false;

	graph_for_each_edge(edge, search->graph, head)
		has_itself |= edge->target == head;
	if (array != NO_NODE && (size > 1 || has_itself))
		g_array_append_val(search->cycles, array);
	else if (object != NO_NODE && graph_node_count > 1)
		g_array_append_val(search->cycles, object);
}

static void search_from(struct cycle_search *search, u32 start)
{
	GArray *path = search->path;

	for (start_visit(search, start); path->len;) {
		struct cycle_visit *visit = &g_array_index(path, struct cycle_visit, path->len - 1);
		const struct node *node = graph_node(search->graph, visit->node);

		if (visit->next_edge == node->edge_count) {
			if (visit->lowest_order == search->orders[visit->node])
				finish_component(search, visit->node);
			else
				visit[-1].lowest_order =
					MIN(visit[-1].lowest_order, visit->lowest_order);
			g_array_set_size(path, path->len - 1);
			continue;
		}
		const struct edge *edge = &g_array_index(search->graph->edges, struct edge,
							 node->first_edge + visit->next_edge++);

		if (!is_followed(search, edge))
			continue;
		if (search->orders[edge->target])
			visit->lowest_order =
				MIN(visit->lowest_order, search->orders[edge->target]);
		else
			start_visit(search, edge->target);
	}
}

GArray *find_uncollectable_cycles(const struct graph *graph, const struct tree *tree)
{
	u32 count = graph->nodes->len;
	g_autofree u32 *orders = g_new0(u32, count + 1), *certain_counts = g_new0(u32, count + 1);
	g_autoptr(GArray) path = array_new(struct cycle_visit);
	g_autoptr(GArray) unfinished = array_new(u32);
	struct cycle_search search = {graph, tree->parents, orders,     certain_counts,
				      0,     path,          unfinished, array_new(u32)};

	for (u32 i = 0; i < count; i++)
		if (tree->parents[i] == PARENT_NONE)
			graph_for_each_edge(edge, graph, i)
				certain_counts[edge->target] += edge->strength < STRENGTH_GUESSED;
	for (u32 i = 0; i < count; i++)
		if (tree->parents[i] == PARENT_NONE && !orders[i] &&
		    (graph_label(graph, i)->role == LABEL_ARRAY ||
		     graph_label(graph, i)->torch == TORCH_NODE))
			search_from(&search, i);
	return search.cycles;
}
