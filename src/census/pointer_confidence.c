/*
 * Grades possible pointers: counts the edges into each node by strength, and rejects those in
 * excess of the node's reference count.
 */
#include "census/pointer_confidence.h"

/*
 * A Python object's fields are initialised, so an object's address there is likely a real pointer.
 */
static bool is_likely(const struct graph *graph, u32 from, u32 to)
{
	enum node_kind kind = graph_node(graph, from)->kind;

	return (kind == NODE_OBJECT || kind == NODE_FRAME) &&
	       (graph_node(graph, to)->kind == NODE_OBJECT || graph_label(graph, to)->torch ||
		graph_label(graph, to)->is_arrow);
}

/*
 * Interior pointers count only for plain blocks: objects and tensor buffers are held by their
 * start.
 */
static bool is_plain_block(const struct graph *graph, u32 node)
{
	return graph_node(graph, node)->kind == NODE_NATIVE && !graph_label(graph, node)->torch;
}

static bool trust_edges_to_arrow(const struct graph *graph, u32 from)
{
	bool has_any = false;

	graph_for_each_edge(edge, graph, from) {
		if (!graph_label(graph, edge->target)->is_arrow || edge->strength == STRENGTH_INNER)
			continue;
		edge->strength = MIN(edge->strength, STRENGTH_LIKELY);
		has_any = true;
	}
	return has_any;
}

/*
 * An Arrow table reaches its buffers through a long chain of objects and vectors. If those edges
 * stayed guesses, any stale pointer nearer to a root would take ownership of the buffers.
 */
static void trust_arrow_chain(const struct graph *graph, u32 node)
{
	trust_edges_to_arrow(graph, node);
	graph_for_each_edge(edge, graph, node) {
		const struct node *target = graph_node(graph, edge->target);

		if (target->kind == NODE_NATIVE && !target->label &&
		    edge->strength != STRENGTH_INNER && trust_edges_to_arrow(graph, edge->target))
			edge->strength = MIN(edge->strength, STRENGTH_LIKELY);
	}
}

/*
 * Whether `from` is a list, tuple or similar that has the parameter `to`. The model owns its
 * parameters, and an optimizer's lists only refer to them.
 */
static bool only_lists(const struct graph *graph, u32 from, u32 to)
{
	const struct python_type *type = graph_label(graph, from)->type;

	return graph_label(graph, to)->role == LABEL_PARAMETER && type &&
	       type->kind >= OBJECT_TUPLE && type->kind != OBJECT_DICT;
}

/*
 * Rejects edges of `strength` into nodes whose references are all explained, and counts the rest.
 */
static void strike(struct graph *graph, u32 *counts, enum edge_strength strength)
{
	array_for_each(struct edge, edge, graph->edges)
		if (edge->strength == strength &&
		    counts[edge->target] >= MAX(graph_node(graph, edge->target)->references, 1))
			edge->strength = STRENGTH_NONE;
	for (u32 i = 0; i < graph->nodes->len; i++)
		graph_for_each_edge(edge, graph, i)
			counts[edge->target] += edge->strength == strength;
}

void census_grade_edges(struct graph *graph)
{
	g_autofree u32 *counts = g_new0(u32, graph->nodes->len + 1);

	for (u32 i = 0; i < graph->nodes->len; i++) {
		if (graph_label(graph, i)->is_arrow)
			trust_arrow_chain(graph, i);
		graph_for_each_edge(edge, graph, i) {
			if (edge->strength == STRENGTH_SURE ||
			    edge->strength == STRENGTH_INCIDENTAL)
				counts[edge->target]++;
			else if (edge->strength == STRENGTH_INNER)
				edge->strength = is_plain_block(graph, edge->target)
							 ? STRENGTH_INNER
							 : STRENGTH_NONE;
			else if (is_likely(graph, i, edge->target))
				edge->strength = STRENGTH_LIKELY;
			if (edge->strength == STRENGTH_SURE && only_lists(graph, i, edge->target))
				edge->strength = STRENGTH_INCIDENTAL;
		}
	}
	strike(graph, counts, STRENGTH_LIKELY);
	strike(graph, counts, STRENGTH_GUESSED);
}
