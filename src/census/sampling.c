/* Decides how many items of each container are read when a large process is sampled. */
#include "census/sampling.h"

#include "census/slab_map.h"

/*
 * A container's sample has at least this many items. If the items' standard deviation equals their
 * mean size, that gives an error of 1.6%.
 */
#define SAMPLE_ITEMS 4096U
/* The sample size is halved each time this many items have been read from similar containers. */
#define HALVING_ITEMS 16384
/*
 * Containers are similar if they have similar lengths, and the same types in this many items at
 * each end.
 */
#define END_ITEMS 2
/* A sample needs at least this many items for its variance to be estimated. */
#define LEAST_SAMPLE_ITEMS 2U
/*
 * A container of up to this many items is treated as a record of unlike fields, and is read whole.
 */
#define RECORD_ITEMS 32
#define MAX_SAMPLED_NODES (1 << 20)
#define MAX_BITS 31U

static u32 bits_of(u64 count)
{
	return g_bit_storage(count) - 1;
}

struct likeness {
	const struct python_heap *python;
	u64 key;
};

static void mix_type(void *context, const struct python_edge *edge)
{
	struct likeness *likeness = context;

	likeness->key = hash_mix(likeness->key, python_heap_field(likeness->python, edge->child,
								  PYTHON_OBJECT_TYPE));
}

static struct container_sort *sort_of(struct graph_walk *walk,
				      const struct python_object *container, u64 length)
{
	struct likeness likeness = {walk->subject->python,
				    hash_mix(bits_of(length), (uintptr_t)container->type)};
	struct python_visitor visitor = {mix_type, &likeness, .oldest = END_ITEMS,
					 .newest = END_ITEMS};

	python_visit_items(walk->subject->python, container, &visitor);
	return table_put(&walk->container_sorts, likeness.key | 1, NULL);
}

struct python_stride sampling_choose_stride(struct graph_walk *walk,
					    const struct python_object *container, u64 length)
{
	if (walk->reads_every_item || walk->current < walk->root_count || length <= RECORD_ITEMS)
		return (struct python_stride){0};
	struct container_sort *sort = sort_of(walk, container, length);
	u32 halvings = MIN(sort->read_items / HALVING_ITEMS, MAX_BITS);
	u32 bits =
		MIN(bits_of(length / MAX(SAMPLE_ITEMS >> halvings, LEAST_SAMPLE_ITEMS)), MAX_BITS);

	graph_node(walk->graph, walk->current)->stride_bits = bits;
	sort->read_items += length >> bits;
	/*
	 * Two long containers with the same items are sampled at the same positions, which reveals
	 * that they share items. When there are many similar containers, each is sampled at
	 * different positions, since one position may be the same field in all.
	 */
	return (struct python_stride){bits, halvings ? container->address : 0};
}

bool sampling_admits_node(struct graph_walk *walk)
{
	if (!graph_node(walk->graph, walk->current)->scale_bits || walk->reads_every_item)
		return true;
	return ++walk->sampled_count <= MAX_SAMPLED_NODES;
}

void sampling_pass_on(struct graph_walk *walk, u32 first)
{
	const struct graph *graph = walk->graph;
	const struct node *node = graph_node(graph, walk->current);
	/*
	 * An object with many references, such as a class, is shared by many sampled items, so it
	 * represents fewer unread objects.
	 */
	u32 bits = node->scale_bits - MIN((u32)node->scale_bits, bits_of(node->references));

	if (bits || node->stride_bits)
		graph_for_each_edge(edge, graph, walk->current)
			if (edge->target >= first)
				graph_node(graph, edge->target)->scale_bits =
					MIN(bits + (edge->is_sampled ? node->stride_bits : 0),
					    MAX_BITS);
}

bool sampling_admits_guesses(const struct graph_walk *walk)
{
	const struct heap_map *heap = &walk->graph->heap;

	return heap->chunk_sizes->len + (heap->slabs ? heap->slabs->used_count : 0) <=
		       AFFORDABLE_NODES ||
	       walk->guessed_count < AFFORDABLE_NODES / 2;
}

/*
 * Whether the items that sampling skipped can all be read. The limit on items is higher than that
 * on blocks, since a long list of the same few objects costs only edges, which are small.
 */
static bool can_afford_rest(const struct graph_walk *walk)
{
	const struct graph *graph = walk->graph;
	u32 block_count = graph_count_blocks_left(graph);
	double item_count = 0;

	array_for_each(const struct node, node, graph->nodes)
		item_count += node->edge_count * (double)((1ULL << node->stride_bits) - 1);
	return item_count == 0 ||
	       (block_count <= AFFORDABLE_NODES && item_count <= 2 * AFFORDABLE_NODES &&
		!walk->subject->is_late && graph_can_add(graph, block_count));
}

bool sampling_end_if_affordable(struct graph_walk *walk)
{
	if (!can_afford_rest(walk))
		return false;
	walk->reads_every_item = true;
	array_for_each(struct node, node, walk->graph->nodes) {
		if (!node->stride_bits)
			continue;
		node->is_read = false;
		node->edge_count = node->stride_bits = 0;
	}
	return true;
}
