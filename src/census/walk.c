/* Finds the roots, and reads nodes in rounds, each in order of address to spare the cache. */
#include "census/walk.h"

#include <stdlib.h>

#include "census/walk_private.h"
#include "runtime/cpython/names.h"
#include "runtime/cpython/references.h"
#include "runtime/cpython/roots.h"
#include "runtime/range_kind.h"

#define CHAIN_READS 2
#define MAX_MODULES (1 << 16)
/* A round takes at most this many nodes, which bounds the memory that sorting needs. */
#define ROUND_BITS 20
#define MAX_HASTY_DEPTH 10
#define MAX_HASTY_EDGES 64
#define MAX_HASTY_READS 16384
#define MAX_ROOT_BYTES (256 * MIB)

static void add_namespace(struct graph_walk *walk, struct table *seen, struct namespace namespace)
{
	bool added;

	table_put(seen, namespace.address, &added);
	if (added && namespace.node != NO_NODE)
		g_array_append_val(walk->graph->namespaces, namespace);
}

static void add_globals(struct graph_walk *walk, struct table *seen, u64 dict)
{
	struct python_heap *python = walk->subject->python;
	struct python_object object;

	if (python_heap_object_of(python, dict, OBJECT_DICT, &object) && !table_find(seen, dict))
		add_namespace(walk, seen,
			      (struct namespace){walk_object(walk, dict), dict,
						 .is_user = python_is_user_module(python, dict)});
}

static void add_anchor(struct graph_walk *walk, u64 address)
{
	u32 node = walk_object(walk, address);

	if (node != NO_NODE)
		g_array_append_val(walk->graph->anchors, node);
}

static void list_module(void *modules, const struct python_edge *edge)
{
	g_array_append_val(modules, edge->child);
}

static void add_modules(struct graph_walk *walk, struct table *seen)
{
	struct python_heap *python = walk->subject->python;
	g_autoptr(GArray) tables = python_module_tables(python);
	g_autoptr(GArray) modules = array_new(u64);
	struct python_object module;

	array_for_each(const u64, table, tables) {
		add_anchor(walk, *table);
		python_visit_dict(python, *table, EDGE_ATTRIBUTE,
				  &(struct python_visitor){list_module, modules, .oldest = MAX_MODULES});
	}
	array_for_each(const u64, address, modules) {
		if (!python_heap_object_of(python, *address, OBJECT_MODULE, &module))
			continue;
		add_anchor(walk, *address);
		add_globals(walk, seen, python_attributes_of(python, &module).dict);
	}
}

static void add_frames(struct graph_walk *walk, struct table *seen)
{
	struct python_heap *python = walk->subject->python;
	g_autoptr(GArray) frames = python_root_frames(python, CHAIN_READS);

	array_for_each(const struct python_root_frame, frame, frames) {
		u64 address = frame->address, code = python_frame_code(python, address);

		if (!code || table_find(seen, address))
			continue;
		table_put(&walk->running_frames, address, NULL);
		add_globals(walk, seen, python_heap_word(python, address + python->layout->frame_globals));
		add_namespace(walk, seen,
			      (struct namespace){
				      graph_add(walk->graph, (struct node){.start = address, .kind = NODE_FRAME}),
				      address, true, python_is_user_code(python, code)});
	}
}

static void read_node(struct graph_walk *walk)
{
	struct python_heap *python = walk->subject->python;
	struct node *node = graph_node(walk->graph, walk->current);
	struct address_range range = {node->start, node->start + node->bytes};
	struct python_object object;

	if (node->is_read)
		return;
	node->is_read = true;
	if (node->kind == NODE_NATIVE && node->is_block && python &&
	    python_object_in_block(python, range, &object)) {
		node->kind = NODE_OBJECT;
		node->lead_bytes = object.address - node->start;
	}
	if (node->kind == NODE_OBJECT) {
		read_object_node(walk);
	} else if (node->kind == NODE_NATIVE) {
		read_native_node(walk);
	} else if (node->kind == NODE_FRAME) {
		read_frame_node(walk);
	} else if (node->kind >= NODE_GLOBALS) {
		/* Its bytes are its mapping's. */
		node->bytes = 0;
		link_words(walk, range);
	}
}

static bool is_worth_haste(struct graph_walk *walk, u32 index, bool only_tensors)
{
	const struct node *node = graph_node(walk->graph, index);
	struct python_object object;

	if (node->is_read || node->kind > NODE_OBJECT)
		return false;
	if (node->kind == NODE_NATIVE)
	{
		u32 class = only_tensors ? label_of_class(&walk->labeller, node->start) : 0;

		return g_array_index(walk->graph->labels, struct label, class).torch;
	}
	if (!python_heap_object(walk->subject->python, node_address(node), &object))
		return false;
	u32 label = label_of_type(&walk->labeller, object.type);

	if (only_tensors)
		return g_array_index(walk->graph->labels, struct label, label).role == LABEL_TENSOR;
	return object.type->kind == OBJECT_INSTANCE ||
	       (object.type->kind >= OBJECT_TUPLE && object.size <= MAX_HASTY_EDGES);
}

/*
 * After `total = total + loss`, the tensor that the variable had is gone within a step, and with it
 * the way to the whole graph. So what is near the user's variables is read first, depth first and
 * afresh, and tensors before all else.
 */
static void read_in_haste(struct graph_walk *walk, u32 index, u32 depth, u32 *reads_left)
{
	walk->current = index;
	read_node(walk);
	for (int only_tensors = 1; only_tensors >= 0 && depth < MAX_HASTY_DEPTH; only_tensors--) {
		for (u32 i = 0; i < MIN(graph_node(walk->graph, index)->edge_count, depth ? MAX_HASTY_EDGES : UINT32_MAX); i++) {
			struct edge edge = g_array_index(walk->graph->edges, struct edge, graph_node(walk->graph, index)->first_edge + i);

			if (!*reads_left)
				return;
			--*reads_left;
			if (edge.strength != STRENGTH_INCIDENTAL && is_worth_haste(walk, edge.target, only_tensors))
				read_in_haste(walk, edge.target, depth + 1, reads_left);
		}
	}
}

static void read_near_user(struct graph_walk *walk)
{
	const GArray *namespaces = walk->graph->namespaces;
	u32 reads_left = MAX_HASTY_READS;

	walk->subject->wants_fresh = true;
	/* Frames are the last, and change fastest. */
	for (u32 i = namespaces->len; i-- && reads_left;) {
		const struct namespace *namespace = &g_array_index(namespaces, struct namespace, i);
		u32 share = MIN(reads_left, MAX_HASTY_READS / 4);

		if (!namespace->is_user)
			continue;
		reads_left -= share;
		read_in_haste(walk, namespace->node, 0, &share);
		reads_left += share;
	}
	walk->subject->wants_fresh = false;
}

static int by_value(const void *left, const void *right)
{
	return COMPARE(*(const u64 *)left, *(const u64 *)right);
}

/* Reads the nodes from `first` on, and those that they lead to. Returns how many there are then. */
static u32 read_from(struct graph_walk *walk, u32 first)
{
	g_autofree u64 *round = g_new(u64, 1 << ROUND_BITS);
	struct graph *graph = walk->graph;

	while (first < graph->nodes->len && !walk->subject->is_late) {
		u32 count = MIN(graph->nodes->len - first, 1U << ROUND_BITS);

		for (u32 i = 0; i < count; i++)
			round[i] = (u64)graph_node(graph, first + i)->start / 16 << ROUND_BITS | i;
		qsort(round, count, sizeof(*round), by_value);
		for (u32 i = 0; i < count && !walk->subject->is_late; i++) {
			walk->current = first + (round[i] & ((1U << ROUND_BITS) - 1));
			read_node(walk);
		}
		first += count;
	}
	return graph->nodes->len;
}

static void add_native_roots(struct graph_walk *walk)
{
	const struct proc_mapping *before = NULL;

	array_for_each(const struct proc_mapping, mapping, walk->subject->maps.mappings) {
		enum mapping_use use = mapping_use_of(&walk->subject->memory, mapping, before);
		struct node root = {.start = mapping->start,
				    .bytes = MIN(mapping->end - mapping->start, MAX_ROOT_BYTES),
				    .kind = use == USE_STACK ? NODE_STACK : NODE_GLOBALS};
		struct heap_block block;

		if (use == USE_STACK)
			root.start = mapping->end - root.bytes;
		if ((use == USE_STACK || use == USE_GLOBALS) &&
		    !heap_map_find(walk->heap, mapping->end - 1, &block))
			graph_add(walk->graph, root);
		before = mapping;
	}
}

static void add_block(void *walk, const struct heap_block *block)
{
	if (block->state == BLOCK_IN_HEAP || block->state == BLOCK_IN_POOL)
		walk_block(walk, block);
}

void census_walk(struct census_subject *subject, const struct heap_map *heap, struct graph *graph)
{
	struct graph_walk walk = {subject, heap, graph, labeller_open(graph, subject),
				  .running_frames = TABLE_OF(u64)};
	struct table seen = TABLE_OF(u64);

	if (subject->python) {
		add_modules(&walk, &seen);
		add_frames(&walk, &seen);
		read_near_user(&walk);
	}
	u32 done = read_from(&walk, 0);

	census_subject_read_caches(subject);
	if (!subject->is_late) {
		add_native_roots(&walk);
		heap_map_visit(heap, add_block, &walk);
		read_from(&walk, done);
	}
	graph->partial |= subject->is_late || heap->partial;
	table_clear(&seen);
	table_clear(&walk.running_frames);
	labeller_close(&walk.labeller);
}
