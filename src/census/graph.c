/* Stores nodes and edges compactly, and finds a node by its address. */
#include "census/graph.h"

#include "runtime/cpython/references.h"

#define FIRST_SLOTS 4096
#define MAX_EDGES_PER_NODE 4

G_STATIC_ASSERT(sizeof(struct node) == 32 && sizeof(struct edge) == 4);

static void clear_label(void *label)
{
	g_free(((struct label *)label)->name);
}

void graph_open(struct graph *graph, u32 max_nodes)
{
	*graph = (struct graph){
		.nodes = g_array_new(FALSE, FALSE, sizeof(struct node)),
		.edges = g_array_sized_new(FALSE, FALSE, sizeof(struct edge), FIRST_SLOTS),
		.labels = array_new(struct label),
		.namespaces = array_new(struct namespace),
		.anchors = array_new(u32),
		.max_nodes = max_nodes,
		.slots = g_new0(u32, FIRST_SLOTS),
		.slot_count = FIRST_SLOTS,
	};
	g_array_set_clear_func(graph->labels, clear_label);
	g_array_set_size(graph->labels, 1);
}

void graph_close(struct graph *graph)
{
	g_array_unref(graph->nodes);
	g_array_unref(graph->edges);
	g_array_unref(graph->labels);
	g_array_unref(graph->namespaces);
	g_array_unref(graph->anchors);
	g_free(graph->slots);
}

/* The slot that has `start`, or the empty one where it belongs. */
static u32 *slot_for(const struct graph *graph, u64 start)
{
	for (u64 at = hash_mix(0, start);; at++) {
		u32 *slot = &graph->slots[at & (graph->slot_count - 1)];

		if (!*slot || graph_node(graph, *slot - 1)->start == start)
			return slot;
	}
}

u32 graph_find(const struct graph *graph, u64 start)
{
	return *slot_for(graph, start) - 1;
}

u32 graph_find_object(const struct graph *graph, u64 address)
{
	for (u64 lead_bytes = 0; lead_bytes <= PYTHON_MAX_LEAD_BYTES; lead_bytes += 16) {
		u32 index = graph_find(graph, address - lead_bytes);

		if (index != NO_NODE && graph_node(graph, index)->kind == NODE_OBJECT &&
		    graph_node(graph, index)->lead_bytes == lead_bytes)
			return index;
	}
	return NO_NODE;
}

static void enter(const struct graph *graph, u32 index)
{
	if (graph_node(graph, index)->kind < NODE_FRAME)
		*slot_for(graph, graph_node(graph, index)->start) = index + 1;
}

u32 graph_add(struct graph *graph, struct node node)
{
	u32 index = graph->nodes->len;

	if (index >= graph->max_nodes) {
		graph->partial = true;
		return NO_NODE;
	}
	if (index >= graph->slot_count / 3 * 2) {
		g_free(graph->slots);
		graph->slot_count *= 2;
		graph->slots = g_new0(u32, graph->slot_count);
		for (u32 i = 0; i < index; i++)
			enter(graph, i);
	}
	g_array_append_val(graph->nodes, node);
	enter(graph, index);
	return index;
}

void graph_link(struct graph *graph, u32 from, u32 to, enum edge_strength strength)
{
	struct node *node = graph_node(graph, from);
	struct edge edge = {to, strength};

	if (to == NO_NODE || (to == from && strength != STRENGTH_SURE && strength != STRENGTH_INCIDENTAL) || graph_node(graph, to)->is_constant)
		return;
	if (graph->edges->len / MAX_EDGES_PER_NODE >= graph->max_nodes) {
		graph->partial = true;
		return;
	}
	if (!node->edge_count++)
		node->first_edge = graph->edges->len;
	g_array_append_val(graph->edges, edge);
}
