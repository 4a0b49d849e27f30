/*
 * Reads the blocks that no root reaches. If there are too many, it picks a random sample weighted
 * by size, plus all blocks of the CPython arenas in which garbage is likely.
 */
#include "census/unreached.h"

#include "census/sampling.h"

/*
 * To sample blocks, the address space is divided into equal ranges (windows), and one random byte
 * is picked in each. Their size is chosen so that resident memory fills at least this many.
 */
#define LEAST_WINDOWS 16384
#define LEAST_WINDOW_BYTES 1024
/*
 * Garbage is likely in the newest arenas, and in those where the walk reached over 1/REACHED_PARTS
 * of the bytes. It is unlikely in the arenas of a data set.
 */
#define NEWEST_ARENAS 4
#define REACHED_PARTS 4
/* The sampled blocks, and the blocks that they point to, add at most this many nodes. */
#define MAX_UNREACHED_NODES (1 << 19)

struct arena_use {
	u64 key;
	u64 used_bytes, reached_bytes;
};

struct picking {
	struct graph *graph;
	u32 window_bits;
	struct table arenas; /* struct arena_use */
	u32 newest_arena;
};

static void add_block(void *graph, const struct heap_block *block)
{
	graph_block(graph, block);
}

static void add_run(void *context, const struct heap_block *run)
{
	struct graph *graph = context;

	if (heap_block_is_used(run))
		heap_map_visit_blocks(&graph->heap, run, add_block, graph);
}

static struct arena_use *arena_of(struct picking *picking, const struct heap_block *block)
{
	return table_put(&picking->arenas, block->arena + 1ULL, NULL);
}

/*
 * A block that spans two or more of the sampled address ranges is always picked, so its size is not
 * scaled up.
 */
static void pick_in_run(void *context, const struct heap_block *run)
{
	struct picking *picking = context;
	struct graph *graph = picking->graph;
	u32 bits = picking->window_bits;
	struct heap_block block;

	if (run->state == BLOCK_IN_POOL) {
		arena_of(picking, run)->used_bytes += run->range.end - run->range.start;
		picking->newest_arena = MAX(picking->newest_arena, run->arena);
	}
	for (u64 window = run->range.start >> bits;
	     heap_block_is_used(run) && window << bits < run->range.end; window++) {
		u64 address = python_sampled_place(window, (struct python_stride){.bits = bits});

		if (address < run->range.start || address >= run->range.end ||
		    !heap_map_find(&graph->heap, address, &block))
			continue;
		double windows =
			(double)(block.range.end - block.range.start) / (double)(1ULL << bits);
		struct sampled_block picked = {graph_block(graph, &block),
					       windows >= 2 ? 1 : (float)(1 / windows)};

		if (picked.node != NO_NODE && picked.node >= graph->reached_count)
			g_array_append_val(graph->sampled_blocks, picked);
		if (windows >= 2)
			return;
	}
}

static void add_run_if_garbage_is_likely(void *context, const struct heap_block *run)
{
	struct picking *picking = context;
	const struct arena_use *arena = run->state == BLOCK_IN_POOL ? arena_of(picking, run) : NULL;

	if (arena && (picking->newest_arena - run->arena < NEWEST_ARENAS ||
		      arena->reached_bytes > arena->used_bytes / REACHED_PARTS))
		add_run(picking->graph, run);
}

static void pick_blocks(const struct census_subject *subject, struct graph *graph)
{
	u64 window_bytes = MAX(subject->resident.total_bytes / LEAST_WINDOWS, LEAST_WINDOW_BYTES);
	struct picking picking = {graph, g_bit_storage(window_bytes) - 1,
				  .arenas = TABLE_OF(struct arena_use)};
	struct heap_block block;

	heap_map_visit_runs(&graph->heap, pick_in_run, &picking);
	for (u32 i = 0; i < graph->reached_count; i++) {
		const struct node *node = graph_node(graph, i);

		if (node->is_block && !node->has_header &&
		    heap_map_find(&graph->heap, node->start, &block))
			arena_of(&picking, &block)->reached_bytes += node->bytes;
	}
	heap_map_visit_runs(&graph->heap, add_run_if_garbage_is_likely, &picking);
	table_clear(&picking.arenas);
}

void read_unreached(struct graph_walk *walk, bool has_samples)
{
	struct graph *graph = walk->graph;
	u32 unreached_count = graph_count_blocks_left(graph);
	bool was_partial = graph->partial;

	graph->reached_count = graph->nodes->len;
	walk->is_past_reachable = true;
	if (graph->is_brief) {
		graph->sampled_blocks = has_samples ? array_new(struct sampled_block) : NULL;
		graph->has_unread = true;
		return;
	}
	if (!has_samples && unreached_count <= AFFORDABLE_NODES && sampling_admits_guesses(walk) &&
	    graph_can_add(graph, unreached_count)) {
		if (!walk->subject->is_late)
			heap_map_visit_runs(&graph->heap, add_run, graph);
		read_nodes_from(walk, graph->reached_count);
		return;
	}
	graph->sampled_blocks = array_new(struct sampled_block);
	graph->has_unread = true;
	if (walk->subject->is_late || was_partial)
		return;
	graph->max_nodes = MIN(graph->max_nodes, graph->reached_count + MAX_UNREACHED_NODES);
	pick_blocks(walk->subject, graph);
	read_nodes_from(walk, graph->reached_count);
	/*
	 * The nodes reached from the sampled blocks serve only to find cycles, so a limit on them
	 * does not make the census partial.
	 */
	graph->partial = graph->lacked_memory;
}
