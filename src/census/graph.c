/* Stores the nodes and edges of the object graph compactly, and finds a node by its address. */
#include "census/graph.h"

#include "base/memory_quota.h"
#include "census/slab_map.h"

#define FIRST_SLOTS 4096
#define MAX_EDGES_PER_NODE 4
/* With more blocks than this, few get a node, so an array by block number would be mostly empty. */
#define MAX_NUMBERED_BLOCKS (4 << 20)
#define ITEMS_PER_MEMORY_CHECK 4096
/* Memory that each node needs later: in the stages after the walk, and when `slots` doubles. */
#define LATER_BYTES_PER_NODE 48
#define BYTES_PER_NODE (LATER_BYTES_PER_NODE + (s64)sizeof(struct node))
/*
 * One container's items get at most 1/CONTAINER_PARTS of our spare memory, to leave some for
 * others.
 */
#define CONTAINER_PARTS 8
/*
 * An allocator rounds a size up by at most 1/ROUNDING_PARTS or ROUNDING_BYTES, whichever is more.
 */
#define ROUNDING_PARTS 16
#define ROUNDING_BYTES 48
/* jemalloc and mimalloc have as few as four sizes for each doubling. */
#define SLAB_ROUNDING_PARTS 4

G_STATIC_ASSERT(sizeof(struct node) == 32 && sizeof(struct edge) == 4);

static void clear_label(void *label)
{
	g_free(((struct label *)label)->name);
}

void graph_open(struct graph *graph, struct heap_map heap, u32 max_nodes)
{
	*graph = (struct graph){
		.nodes = g_array_new(FALSE, FALSE, sizeof(struct node)),
		.edges = g_array_sized_new(FALSE, FALSE, sizeof(struct edge), FIRST_SLOTS),
		.labels = array_new(struct label),
		.namespaces = array_new(struct namespace),
		.anchors = array_new(u32),
		.lengths = g_hash_table_new(NULL, NULL),
		.early_names =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
		.max_nodes = max_nodes,
		.lacked_memory = heap.lacked_memory,
		.has_unread = heap.slabs && heap.slabs->has_gaps,
		.heap = heap,
		.block_nodes = heap.number_count > MAX_NUMBERED_BLOCKS
				       ? NULL
				       : g_new0(u32, heap.number_count + 1),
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
	g_hash_table_unref(graph->early_names);
	g_hash_table_unref(graph->lengths);
	heap_map_clear(&graph->heap);
	g_free(graph->block_nodes);
	g_free(graph->slots);
	g_free(graph->scales);
	g_clear_pointer(&graph->sampled_blocks, g_array_unref);
}

/* The slot that has `start`, or the empty one where it belongs. */
static u32 *slot_for(const struct graph *graph, u64 start, bool is_block)
{
	for (u64 at = hash_mix(0, start);; at++) {
		u32 *slot = &graph->slots[at & (graph->slot_count - 1)];

		if (!*slot || (graph_node(graph, *slot - 1)->start == start &&
			       graph_node(graph, *slot - 1)->is_block == is_block))
			return slot;
	}
}

static u32 *slot_of_block(const struct graph *graph, const struct heap_block *block)
{
	return graph->block_nodes ? &graph->block_nodes[block->number]
				  : slot_for(graph, block->range.start, true);
}

static bool is_object_at(const struct graph *graph, u32 index, u64 address)
{
	return index != NO_NODE && graph_node(graph, index)->kind == NODE_OBJECT &&
	       node_address(graph_node(graph, index)) == address;
}

u32 graph_find_object(const struct graph *graph, u64 address)
{
	struct heap_block block;
	u32 index = heap_map_find(&graph->heap, address, &block) ? *slot_of_block(graph, &block) - 1
								 : NO_NODE;

	if (!is_object_at(graph, index, address))
		index = *slot_for(graph, address, false) - 1;
	return is_object_at(graph, index, address) ? index : NO_NODE;
}

u32 graph_find_allocation(const struct graph *graph, u64 address, u64 size_bytes)
{
	u32 index = *slot_for(graph, address, false) - 1;
	struct heap_block block;

	if (index != NO_NODE)
		return index;
	if (!heap_map_find(&graph->heap, address, &block))
		return NO_NODE;
	u64 block_bytes = block.range.end - block.range.start;
	u64 parts = block.is_in_slab ? SLAB_ROUNDING_PARTS : ROUNDING_PARTS;

	/* A glibc chunk's data may extend into the first word of the next chunk's header. */
	return address + size_bytes <= block.range.end + sizeof(u64) &&
			       block_bytes <= size_bytes + MAX(size_bytes / parts, ROUNDING_BYTES)
		       ? *slot_of_block(graph, &block) - 1
		       : NO_NODE;
}

/* Lowers `max_nodes` to the current node count once our memory quota allows no more. */
static void check_memory(struct graph *graph, u32 item_count)
{
	u32 count = graph->nodes->len;

	if (item_count % ITEMS_PER_MEMORY_CHECK || count >= graph->max_nodes ||
	    quota_permits((s64)count * LATER_BYTES_PER_NODE, OMITTED_CENSUS))
		return;
	graph->max_nodes = count;
	graph->lacked_memory = true;
}

u32 graph_add(struct graph *graph, struct node node)
{
	check_memory(graph, graph->nodes->len);
	if (graph->nodes->len >= graph->max_nodes) {
		graph->partial = true;
		return NO_NODE;
	}
	g_array_append_val(graph->nodes, node);
	return graph->nodes->len - 1;
}

/* Rebuilds the hash table, without the nodes that graph_rewind() has removed. */
static void resize_slots(struct graph *graph, u32 slot_count)
{
	g_autofree u32 *old = graph->slots;
	u32 old_count = graph->slot_count;

	graph->slot_count = slot_count;
	graph->slots = g_new0(u32, slot_count);
	graph->slots_used = 0;
	for (u32 i = 0; i < old_count; i++) {
		if (!old[i] || old[i] > graph->nodes->len)
			continue;
		const struct node *node = graph_node(graph, old[i] - 1);

		*slot_for(graph, node->start, node->is_block) = old[i];
		graph->slots_used++;
	}
}

static u32 find_or_add(struct graph *graph, struct node node)
{
	if (graph->slots_used >= graph->slot_count / 2)
		resize_slots(graph, graph->slot_count * 2);
	u32 *slot = slot_for(graph, node.start, node.is_block);

	if (!*slot) {
		*slot = graph_add(graph, node) + 1;
		graph->slots_used += *slot != 0;
	}
	return *slot - 1;
}

u32 graph_block(struct graph *graph, const struct heap_block *block)
{
	struct node node = {.start = block->range.start,
			    .bytes = block->range.end - block->range.start,
			    .is_block = true,
			    .has_header = heap_block_has_header(block)};

	if (!graph->block_nodes)
		return find_or_add(graph, node);
	u32 *slot = &graph->block_nodes[block->number];

	/* At the limit, the slot is not written: that would take a page of memory for nothing. */
	if (!*slot && graph->nodes->len >= graph->max_nodes)
		graph->partial = true;
	else if (!*slot)
		*slot = graph_add(graph, node) + 1;
	return *slot - 1;
}

u32 graph_range(struct graph *graph, u64 start, enum node_kind kind)
{
	return find_or_add(graph, (struct node){.start = start, .kind = kind});
}

void graph_rewind(struct graph *graph, struct graph_mark mark)
{
	for (u32 i = 0; i < graph->nodes->len; i++) {
		struct node *node = graph_node(graph, i);
		bool is_new = i >= mark.node_count;
		struct heap_block block;

		if (!is_new && (!node->edge_count || node->first_edge < mark.edge_count))
			continue;
		node->is_read = false;
		node->edge_count = 0;
		g_hash_table_remove(graph->early_names, GUINT_TO_POINTER(i));
		g_hash_table_remove(graph->lengths, GUINT_TO_POINTER(i));
		if (is_new && node->is_block && graph->block_nodes &&
		    heap_map_find(&graph->heap, node->start, &block))
			graph->block_nodes[block.number] = 0;
	}
	g_array_set_size(graph->nodes, mark.node_count);
	g_array_set_size(graph->edges, mark.edge_count);
	resize_slots(graph, graph->slot_count);
}

u32 graph_count_blocks_left(const struct graph *graph)
{
	u32 count = graph->heap.used_count;

	for (u32 i = 0; i < graph->nodes->len && count; i++)
		count -= graph_node(graph, i)->is_block;
	return count;
}

bool graph_can_add(const struct graph *graph, u32 count)
{
	return (u64)graph->nodes->len + count <= graph->max_nodes &&
	       (s64)graph->nodes->len * LATER_BYTES_PER_NODE + count * BYTES_PER_NODE <=
		       quota_spare_bytes();
}

bool graph_admits_item(struct graph *graph, u32 from)
{
	u32 count = graph_node(graph, from)->edge_count;

	if (graph->full_node == from + 1)
		return false;
	if (count % ITEMS_PER_MEMORY_CHECK ||
	    quota_permits((s64)count * BYTES_PER_NODE * CONTAINER_PARTS, OMITTED_CENSUS))
		return true;
	graph->full_node = from + 1;
	graph->partial = graph->lacked_memory = true;
	return false;
}

void graph_link(struct graph *graph, u32 from, u32 to, enum edge_strength strength)
{
	struct node *node = graph_node(graph, from);
	struct edge edge = {to, .strength = strength};

	if (to == NO_NODE ||
	    (to == from && strength != STRENGTH_SURE && strength != STRENGTH_INCIDENTAL) ||
	    graph_node(graph, to)->is_constant)
		return;
	check_memory(graph, graph->edges->len);
	if (graph->edges->len / MAX_EDGES_PER_NODE >= graph->max_nodes) {
		graph->partial = true;
		return;
	}
	if (!node->edge_count++)
		node->first_edge = graph->edges->len;
	g_array_append_val(graph->edges, edge);
}

bool graph_visit_early_names(const struct graph *graph, u32 node,
			     const struct python_visitor *visitor)
{
	const GArray *names = g_hash_table_lookup(graph->early_names, GUINT_TO_POINTER(node));

	if (names)
		array_for_each(const struct python_edge, edge, names)
			visitor->visit(visitor->context, edge);
	return names;
}

void graph_visit_namespace(const struct graph *graph, struct python_heap *python,
			   const struct namespace *namespace, const struct python_visitor *visitor)
{
	if (!graph_visit_early_names(graph, namespace->node, visitor) && !namespace->code)
		python_visit_dict(python, namespace->address, EDGE_ATTRIBUTE, visitor);
}
