/* Finds CuPy's memory pools by their Python type, and reads their counters. */
#include "census/cupy_pools.h"

/* GPU memory that is more references than this away from a variable is not looked at. */
#define MAX_STEPS 64

static void add_pools(struct census_subject *subject, u64 memory_pool, bool is_default)
{
	g_autoptr(GArray) pools = cupy_read_pools(subject->python, memory_pool);

	array_for_each(const struct cupy_pool, pool, pools) {
		struct census_cache cache = {
			pool->ordinal,
			{.allocated_bytes = (s64)pool->used_bytes,
			 .reserved_bytes = (s64)pool->total_bytes},
			TABLE_OF(struct census_block),
			FRAMEWORK_CUPY,
			.is_default = is_default,
		};

		if (pool->total_bytes)
			g_array_append_val(subject->caches, cache);
	}
}

void census_find_cupy_pools(struct census_subject *subject, const struct graph *graph)
{
	for (u32 label = 1; subject->caches && label < graph->labels->len; label++) {
		if (graph_label_at(graph, label)->cupy != CUPY_MEMORY_POOL)
			continue;
		u64 default_pool = cupy_default_memory_pool(subject->python);

		for (u32 i = 0; i < graph->nodes->len; i++) {
			u64 address = node_address(graph_node(graph, i));

			if (graph_node(graph, i)->label == label)
				add_pools(subject, address, address == default_pool);
		}
	}
}

bool census_is_mostly_cupy(const struct survey *survey, u32 node)
{
	const struct graph *graph = &survey->graph;
	s64 margin_bytes = 0;

	for (u32 i = 0; i < graph->nodes->len; i++)
		if (graph_node(graph, i)->kind == NODE_DEVICE &&
		    tree_is_below(&survey->tree, i, node, MAX_STEPS))
			margin_bytes += graph_label(graph, survey->tree.parents[i])->cupy
						? graph_bytes(graph, i)
						: -graph_bytes(graph, i);
	return margin_bytes > 0;
}

void census_sum_cupy_pool(struct tallies *tallies, const struct census_cache *cache)
{
	const char *name =
		cache->is_default ? "free in CuPy's pool" : "free in a CuPy pool that the job made";
	struct tally *tally =
		tally_at(tallies, tallies_add(tallies, OWNER_ALLOCATOR, g_strdup(name)));

	tally->release = cupy_release_statements(cache);
	tally_add_device_bytes(tally, (s32)cache->ordinal,
			       cache->counters.reserved_bytes - cache->counters.allocated_bytes);
}

/* free_all_blocks() acts only on the thread's current GPU. */
char *cupy_release_statements(const struct census_cache *cache)
{
	if (cache->framework != FRAMEWORK_CUPY || !cache->is_default)
		return NULL;
	return g_strdup_printf("import cupy" LIST_SEPARATOR "with cupy.cuda.Device(%u): "
			       "cupy.get_default_memory_pool().free_all_blocks()",
			       cache->ordinal);
}
