/* Finds the BFC allocators of TensorFlow and JAX by their C++ class, and divides their memory. */
#include "census/bfc_pools.h"

#include "runtime/bfc/allocator.h"

#define ALLOCATOR_CLASS "BFCAllocator"
#define FREE_NAME "free in the pool of TensorFlow or JAX"
#define UNTRACED_NAME "live arrays of TensorFlow or JAX that were traced to no variable"

/* Pools on one GPU share an entry, because JAX has a second pool on each GPU for collectives. */
static struct census_cache *cache_on(GArray *caches, u32 ordinal)
{
	struct census_cache fresh = {ordinal, .block_sizes = TABLE_OF(struct census_block),
				     .framework = FRAMEWORK_BFC};

	array_for_each(struct census_cache, cache, caches)
		if (cache->ordinal == ordinal)
			return cache->framework == FRAMEWORK_BFC ? cache : NULL;
	g_array_append_val(caches, fresh);
	return &g_array_index(caches, struct census_cache, caches->len - 1);
}

static int locate_in_region(const void *region, const void *address)
{
	const struct address_range *range = region;

	return *(const u64 *)address < range->start  ? 1
	       : *(const u64 *)address >= range->end ? -1
						     : 0;
}

static bool is_in_regions(GArray *regions, const struct node *buffer)
{
	u64 start = buffer->start;
	guint at;

	return g_array_binary_search(regions, &start, locate_in_region, &at) &&
	       start + buffer->bytes <= g_array_index(regions, struct address_range, at).end;
}

/*
 * Gives the buffers in a pool their GPU, and lists them in `cache->block_sizes`. A block may be up
 * to twice as large as its buffer. In a busy job it may belong to another buffer by now, so its
 * size is used only if that many bytes were asked for.
 */
static void place_buffers(const struct census_subject *subject,
			  const struct bfc_allocator *allocator, struct census_cache *cache,
			  struct graph *graph)
{
	g_autoptr(GArray) regions = bfc_read_regions(&subject->direct, allocator);
	g_autoptr(GArray) blocks = bfc_read_blocks(&subject->direct, allocator);
	struct table by_address = TABLE_OF(struct bfc_block);

	array_for_each(const struct bfc_block, block, blocks)
		if (block->address)
			*(struct bfc_block *)table_put(&by_address, block->address, NULL) = *block;
	array_for_each(struct node, node, graph->nodes) {
		if (node->kind != NODE_DEVICE || !is_in_regions(regions, node))
			continue;
		const struct bfc_block *block = table_find(&by_address, node->start);
		struct census_block *size = table_put(&cache->block_sizes, node->start, NULL);

		if (block && block->requested_bytes == node->bytes)
			node->bytes = block->size_bytes;
		node->lead_bytes = cache->ordinal;
		size->size_bytes = node->bytes;
	}
	table_clear(&by_address);
}

/* The search in an allocator that was never used finds the statistics of one that lies after it. */
static bool has_own_statistics(const struct node *node, const struct bfc_allocator *allocator)
{
	return !node->is_block || allocator->statistics_address - node->start < node->bytes;
}

/*
 * A process has only one allocator's totals for each GPU, so a pool is skipped if PyTorch also uses
 * its GPU.
 */
static void add_pool(struct census_subject *subject, struct graph *graph, u32 node)
{
	u64 address = node_address(graph_node(graph, node));
	struct bfc_allocator allocator;
	struct cache_counters counters;
	char name[BFC_NAME_BYTES];
	s32 ordinal = bfc_read_name(&subject->direct, address, name) ? bfc_ordinal_named(name) : -1;

	if (ordinal < 0 || ordinal >= MAX_DEVICES ||
	    !bfc_find(&subject->direct, address, &allocator) ||
	    !has_own_statistics(graph_node(graph, node), &allocator) ||
	    !bfc_read_counters(&subject->direct, &allocator, &counters))
		return;
	struct census_cache *cache = cache_on(subject->caches, ordinal);

	g_array_append_val(graph->anchors, node);
	if (cache) {
		cache->counters.allocated_bytes += counters.allocated_bytes;
		cache->counters.reserved_bytes += counters.reserved_bytes;
		place_buffers(subject, &allocator, cache, graph);
	}
}

void census_find_bfc_pools(struct census_subject *subject, struct graph *graph)
{
	for (u32 label = 1; subject->caches && label < graph->labels->len; label++) {
		if (graph_label_at(graph, label)->type ||
		    !g_str_has_suffix(graph_label_at(graph, label)->name, ALLOCATOR_CLASS))
			continue;
		for (u32 i = 0; i < graph->reached_count; i++)
			if (graph_node(graph, i)->label == label)
				add_pool(subject, graph, i);
	}
	array_for_each(struct node, node, graph->nodes) {
		if (node->kind != NODE_DEVICE || node->lead_bytes != ORDINAL_OF_NO_POOL)
			continue;
		node->kind = NODE_DATA;
		node->bytes = node->lead_bytes = 0;
	}
}

static void add_owner(struct tallies *tallies, enum owner_kind kind, const char *name, u32 ordinal,
		      s64 bytes)
{
	tally_add_device_bytes(tally_at(tallies, tallies_add(tallies, kind, g_strdup(name))),
			       (s32)ordinal, MAX(bytes, 0));
}

/* The arrays may exceed the counter: they were read earlier, or estimated from a sample. */
void census_sum_bfc_pool(struct survey *survey, const struct census_cache *cache)
{
	const struct graph *graph = &survey->graph;
	s64 owned_bytes = 0;

	array_for_each(const u32, node, survey->tree.order)
		if (graph_node(graph, *node)->kind == NODE_DEVICE &&
		    table_find(&cache->block_sizes, graph_node(graph, *node)->start))
			owned_bytes += graph_bytes(graph, *node);
	add_owner(&survey->tallies, OWNER_ALLOCATOR, FREE_NAME, cache->ordinal,
		  cache->counters.reserved_bytes -
			  MAX(cache->counters.allocated_bytes, owned_bytes));
	add_owner(&survey->tallies, OWNER_NATIVE, UNTRACED_NAME, cache->ordinal,
		  cache->counters.allocated_bytes - owned_bytes);
}
