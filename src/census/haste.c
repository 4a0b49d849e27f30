/*
 * After `total = total + loss`, the tensor that the variable had is gone within a step, and with it
 * the way to the whole graph. Frames come and go faster still. So those and what is near the user's
 * variables are read first: afresh, depth first, tensors before all else, and with their names.
 */
#include "census/walk_private.h"

#define MAX_HASTY_DEPTH 10
#define MAX_HASTY_EDGES 64
#define MAX_HASTY_READS 16384
#define MAX_EARLY_NAMES 4096

static bool is_worth_haste(struct graph_walk *walk, u32 index, bool only_tensors)
{
	const struct node *node = graph_node(walk->graph, index);
	struct python_object object;

	if (node->is_read || node->kind > NODE_OBJECT)
		return false;
	if (node->kind == NODE_NATIVE) {
		u32 class = only_tensors ? label_of_class(&walk->labeller, node->start) : 0;

		return graph_label_at(walk->graph, class)->torch;
	}
	if (!python_heap_object(walk->subject->python, node_address(node), &object))
		return false;
	u32 label = label_of_type(&walk->labeller, object.type);

	if (only_tensors)
		return graph_label_at(walk->graph, label)->role == LABEL_TENSOR;
	return object.type->kind == OBJECT_INSTANCE ||
	       (object.type->kind >= OBJECT_TUPLE && object.size <= MAX_HASTY_EDGES);
}

static void keep_name(void *names, const struct python_edge *edge)
{
	g_array_append_val(names, *edge);
}

static void read_with_names(struct graph_walk *walk, u32 index, bool is_namespace)
{
	struct python_heap *python = walk->subject->python;
	g_autoptr(GArray) names = array_new(struct python_edge);
	struct python_visitor visitor = {keep_name, names, .oldest = MAX_EARLY_NAMES};
	const struct node *node = graph_node(walk->graph, index);
	struct python_object object;

	if (node->kind == NODE_FRAME)
		python_visit_frame(python, node->start, &visitor);
	else if (is_namespace)
		python_visit_dict(python, node_address(node), EDGE_ATTRIBUTE, &visitor);
	else if (node->kind == NODE_OBJECT &&
		 python_heap_object(python, node_address(node), &object))
		python_visit_object(python, &object, &visitor);
	walk->current = index;
	read_node(walk);
	if (names->len < MAX_EARLY_NAMES)
		g_hash_table_insert(walk->graph->early_names, GUINT_TO_POINTER(index),
				    g_steal_pointer(&names));
}

static void read_children(struct graph_walk *walk, u32 index, u32 depth, u32 *reads_left)
{
	const struct node parent = *graph_node(walk->graph, index);
	u32 count = depth ? MIN(parent.edge_count, MAX_HASTY_EDGES) : parent.edge_count;

	for (int only_tensors = 1; only_tensors >= 0 && depth < MAX_HASTY_DEPTH; only_tensors--) {
		for (u32 i = 0; i < count && *reads_left; i++) {
			struct edge edge = g_array_index(walk->graph->edges, struct edge,
							 parent.first_edge + i);

			--*reads_left;
			if (edge.strength == STRENGTH_INCIDENTAL ||
			    edge.strength == STRENGTH_GUESSED ||
			    !is_worth_haste(walk, edge.target, only_tensors))
				continue;
			read_with_names(walk, edge.target, false);
			read_children(walk, edge.target, depth + 1, reads_left);
		}
	}
}

void read_near_user(struct graph_walk *walk)
{
	const GArray *namespaces = walk->graph->namespaces;
	u32 reads_left = MAX_HASTY_READS;

	/* Frames are the last. */
	for (u32 i = namespaces->len; i--;) {
		const struct namespace *namespace = &g_array_index(namespaces, struct namespace, i);
		u32 share = MIN(reads_left, MAX_HASTY_READS / 4);

		if (graph_node(walk->graph, namespace->node)->is_read ||
		    !(namespace->code || (namespace->is_user && share)))
			continue;
		/* The frame may have given its place to another since it was listed. */
		if (namespace->code && namespace->code != python_frame_code(walk->subject->python,
									    namespace->address)) {
			graph_node(walk->graph, namespace->node)->is_read = true;
			continue;
		}
		read_with_names(walk, namespace->node, true);
		reads_left -= share;
		if (namespace->is_user)
			read_children(walk, namespace->node, 0, &share);
		reads_left += share;
	}
}
