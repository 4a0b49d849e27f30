/* Finds the BFC allocators of TensorFlow and JAX by their C++ class, and reads their counters. */
#include "census/bfc_pools.h"

#include "runtime/bfc/allocator.h"

#define ALLOCATOR_CLASS "BFCAllocator"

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
	    !bfc_read_counters(&subject->direct, &allocator, &counters))
		return;
	struct census_cache *cache = cache_on(subject->caches, ordinal);

	g_array_append_val(graph->anchors, node);
	if (cache) {
		cache->counters.allocated_bytes += counters.allocated_bytes;
		cache->counters.reserved_bytes += counters.reserved_bytes;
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
}
