/*
 * Reads the fast-changing roots before the rest of the process. After `total = total + loss`, the
 * variable's previous tensor is freed within a step, and with it our path to the whole autograd
 * graph. Frames change faster still. So frames and the objects near the user's variables are read
 * *early*: uncached, depth first, tensors first, and together with their names.
 */
#include "census/walk_private.h"
#include "runtime/cpython/gc_traversal.h"

#define MAX_EARLY_DEPTH 10
#define MAX_EARLY_EDGES 64
#define MAX_EARLY_READS 16384
#define MAX_EARLY_NAMES 4096
/* Limits on rereading objects whose tensors changed during the read: per object, and in total. */
#define MAX_REPEATS 3
#define MAX_ALL_REPEATS 16

struct early_reading {
	struct graph_walk *walk;
	u32 reads_left, repeats_left;
};

enum early_kind {
	EARLY_NOT,
	EARLY_GONE, /* it was an object, and has been freed since */
	EARLY_TENSOR,
	EARLY_OTHER,
};

static enum early_kind kind_of_object(struct graph_walk *walk, const struct python_object *object)
{
	u32 label = label_of_type(&walk->labeller, object->type);
	enum label_role role = graph_label_at(walk->graph, label)->role;
	enum object_kind kind = object->type->kind;

	if (role == LABEL_TENSOR || graph_label_at(walk->graph, label)->xla)
		return EARLY_TENSOR;
	return role == LABEL_ARRAY || kind == OBJECT_INSTANCE ||
			       (kind == OBJECT_NATIVE && role != LABEL_PARAMETER) ||
			       (kind >= OBJECT_TUPLE && object->size <= MAX_EARLY_EDGES)
		       ? EARLY_OTHER
		       : EARLY_NOT;
}

/*
 * Classifies the target of an edge. Guessed pointers from a Python object are followed too, since
 * the fields of types written in C, such as those of pandas, can only be guessed.
 */
static enum early_kind kind_of_child(struct graph_walk *walk, const struct node *parent,
				     struct edge edge)
{
	const struct node *node = graph_node(walk->graph, edge.target);
	struct python_heap *python = walk->subject->python;
	struct address_range block = {node->start, node->start + node->bytes};
	bool is_guessed = edge.strength == STRENGTH_GUESSED;
	struct python_object object;

	if (node->is_read || node->kind > NODE_OBJECT || edge.strength == STRENGTH_INCIDENTAL ||
	    edge.strength == STRENGTH_INNER || (is_guessed && parent->kind != NODE_OBJECT))
		return EARLY_NOT;
	if (node->kind == NODE_OBJECT)
		return python_heap_object(python, node_address(node), &object)
			       ? kind_of_object(walk, &object)
			       : EARLY_GONE;
	if (is_guessed)
		return python_object_in_block(python, block, &object)
			       ? kind_of_object(walk, &object)
			       : EARLY_NOT;
	u32 class = label_of_class(&walk->labeller, node->start);

	return graph_label_at(walk->graph, class)->torch ? EARLY_TENSOR : EARLY_NOT;
}

static void keep_name(void *names, const struct python_edge *edge)
{
	g_array_append_val(names, *edge);
}

static GArray *list_names(struct graph_walk *walk, u32 index)
{
	struct python_heap *python = walk->subject->python;
	GArray *names = array_new(struct python_edge);
	struct python_visitor visitor = {keep_name, names, .oldest = MAX_EARLY_NAMES};
	const struct node *node = graph_node(walk->graph, index);
	struct python_object object;

	if (node->kind == NODE_FRAME)
		python_visit_frame(python, node->start, &visitor);
	else if (index < walk->root_count)
		python_visit_dict(python, node_address(node), EDGE_ATTRIBUTE, &visitor);
	else if (node->kind == NODE_OBJECT &&
		 python_heap_object(python, node_address(node), &object))
		python_visit_object(python, &object, &visitor);
	return names;
}

static void read_with_names(struct graph_walk *walk, u32 index)
{
	g_autoptr(GArray) names = list_names(walk, index);

	walk->current = index;
	read_node(walk);
	/*
	 * A node that was found by a guessed pointer is known to be an object only after it is
	 * read.
	 */
	if (!names->len) {
		g_array_unref(names);
		names = list_names(walk, index);
	}
	if (names->len < MAX_EARLY_NAMES)
		g_hash_table_insert(walk->graph->early_names, GUINT_TO_POINTER(index),
				    g_steal_pointer(&names));
}

/*
 * Whether the object's tensors changed during the read. A freed tensor's address is soon reused by
 * another variable's tensor, which would be mistaken for it.
 */
static bool has_new_tensors(struct graph_walk *walk, u32 index)
{
	const GArray *before =
		g_hash_table_lookup(walk->graph->early_names, GUINT_TO_POINTER(index));
	g_autoptr(GArray) after = list_names(walk, index);
	struct python_object object;

	for (u32 i = 0; before && i < MIN(before->len, after->len); i++) {
		u64 child = g_array_index(after, struct python_edge, i).child;

		if (child != g_array_index(before, struct python_edge, i).child &&
		    python_heap_object(walk->subject->python, child, &object) &&
		    kind_of_object(walk, &object) == EARLY_TENSOR)
			return true;
	}
	return false;
}

static void read_early(struct early_reading *reading, u32 index, u32 depth);

/* Reads the children of `kind`. Returns whether there was one, or a child that has been freed. */
static bool read_children(struct early_reading *reading, u32 index, u32 depth, enum early_kind kind)
{
	struct graph_walk *walk = reading->walk;
	const struct node parent = *graph_node(walk->graph, index);
	u32 count = depth ? MIN(parent.edge_count, MAX_EARLY_EDGES) : parent.edge_count;
	bool has_any = false;

	for (u32 i = 0; i < count && reading->reads_left && depth < MAX_EARLY_DEPTH; i++) {
		struct edge edge =
			g_array_index(walk->graph->edges, struct edge, parent.first_edge + i);
		enum early_kind found = kind_of_child(walk, &parent, edge);

		reading->reads_left--;
		has_any |= found == kind || found == EARLY_GONE;
		if (found == kind)
			read_early(reading, edge.target, depth + 1);
	}
	return has_any;
}

static void read_early(struct early_reading *reading, u32 index, u32 depth)
{
	struct graph_walk *walk = reading->walk;
	struct graph_mark mark = {walk->graph->nodes->len, walk->graph->edges->len};
	u32 reads_left = reading->reads_left;

	for (u32 repeats = 0;; repeats++) {
		read_with_names(walk, index);
		/* Its buffers are known now, and its other fields would only delay the next array.
		 */
		if (graph_label(walk->graph, index)->xla)
			return;
		if (!read_children(reading, index, depth, EARLY_TENSOR) || repeats == MAX_REPEATS ||
		    !reading->repeats_left || !has_new_tensors(walk, index))
			break;
		reading->repeats_left--;
		reading->reads_left = reads_left;
		graph_rewind(walk->graph, mark);
	}
	read_children(reading, index, depth, EARLY_OTHER);
}

void read_near_user(struct graph_walk *walk)
{
	const GArray *namespaces = walk->graph->namespaces;
	struct early_reading reading = {walk, .repeats_left = MAX_ALL_REPEATS};
	u32 reads_left = MAX_EARLY_READS;

	walk->is_early = true;
	/* Frames are at the end of `namespaces`, so going backwards reads them first. */
	for (u32 i = namespaces->len; i--;) {
		const struct namespace *namespace = &g_array_index(namespaces, struct namespace, i);
		u32 share = namespace->is_user ? MIN(reads_left, MAX_EARLY_READS / 4) : 0;

		if (graph_node(walk->graph, namespace->node)->is_read ||
		    !(namespace->code || share))
			continue;
		/* Another frame may have reused this address since the frames were listed. */
		if (namespace->code && namespace->code != python_frame_code(walk->subject->python,
									    namespace->address)) {
			graph_node(walk->graph, namespace->node)->is_read = true;
			continue;
		}
		reading.reads_left = share;
		read_early(&reading, namespace->node, 0);
		reads_left -= share - reading.reads_left;
	}
	walk->is_early = false;
}
