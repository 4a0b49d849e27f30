/*
 * Reads nodes in rounds, each sorted by address so that our cache of target pages hits more often.
 */
#include <stdlib.h>

#include "census/walk_private.h"

/* A round takes at most 2^ROUND_BITS nodes, which bounds the memory that sorting needs. */
#define ROUND_BITS 20
/*
 * A node this close to the one that led to it is read at once: its page is or will soon be cached.
 */
#define NEAR_BYTES (2 * MIB)

static void read_with_neighbours(struct graph_walk *walk, u32 index)
{
	const struct graph *graph = walk->graph;
	s64 address = graph_node(graph, index)->start;
	u32 next = graph->nodes->len;

	walk->current = index;
	read_node(walk);
	for (; next < graph->nodes->len && !walk->subject->is_late; next++) {
		if (ABS((s64)graph_node(graph, next)->start - address) > NEAR_BYTES)
			continue;
		walk->current = next;
		read_node(walk);
	}
}

static int by_value(const void *left, const void *right)
{
	return COMPARE(*(const u64 *)left, *(const u64 *)right);
}

u32 read_nodes_from(struct graph_walk *walk, u32 first)
{
	g_autofree u64 *round = g_new(u64, 1 << ROUND_BITS);
	struct graph *graph = walk->graph;

	while (first < graph->nodes->len && !walk->subject->is_late) {
		u32 span = MIN(graph->nodes->len - first, 1U << ROUND_BITS), count = 0;

		for (u32 i = 0; i < span; i++)
			if (!graph_node(graph, first + i)->is_read)
				round[count++] = (u64)graph_node(graph, first + i)->start / 16
							 << ROUND_BITS |
						 i;
		qsort(round, count, sizeof(*round), by_value);
		for (u32 i = 0; i < count && !walk->subject->is_late; i++)
			read_with_neighbours(walk, first + (round[i] & ((1U << ROUND_BITS) - 1)));
		first += span;
	}
	return graph->nodes->len;
}
