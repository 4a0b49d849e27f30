/* Lists globals, stacks, and the anonymous memory that belongs to no known heap or buffer. */
#include "census/native_roots.h"

#include "census/slab_map.h"
#include "runtime/range_kind.h"

#define MAX_ROOT_BYTES (256 * MIB)

struct unknown_memory {
	const struct graph_walk *walk;
	GArray *buffers; /* struct address_range, by address */
	u32 next_buffer;
	GArray *ranges; /* struct address_range */
	u64 bytes;
};

static int by_start(const void *left, const void *right)
{
	return COMPARE(((const struct address_range *)left)->start,
		       ((const struct address_range *)right)->start);
}

static GArray *list_buffers(const struct graph *graph)
{
	GArray *buffers = array_new(struct address_range);

	array_for_each(const struct node, node, graph->nodes)
		if (node->kind == NODE_DATA && !node->is_block)
			g_array_append_val(
				buffers, ((struct address_range){node->start,
								 (u64)node->start + node->bytes}));
	g_array_sort(buffers, by_start);
	return buffers;
}

/* Call for pages in order of address. */
static bool is_in_buffer(struct unknown_memory *unknown, struct address_range page)
{
	const struct address_range *all = (const void *)unknown->buffers->data;

	while (unknown->next_buffer < unknown->buffers->len &&
	       all[unknown->next_buffer].end < page.end)
		unknown->next_buffer++;
	return unknown->next_buffer < unknown->buffers->len &&
	       all[unknown->next_buffer].start <= page.start;
}

static void add_unknown_pages(struct unknown_memory *unknown, struct address_range range)
{
	const struct graph_walk *walk = unknown->walk;
	GArray *ranges = unknown->ranges;

	for (u64 at = range.start;
	     unknown->bytes <= MAX_ROOT_BYTES &&
	     (at = resident_map_next(&walk->subject->resident, at, range.end)) < range.end;
	     at += PAGE_BYTES) {
		struct address_range page = {at, at + PAGE_BYTES};
		struct address_range *last =
			ranges->len ? &g_array_index(ranges, struct address_range, ranges->len - 1)
				    : NULL;

		if (heap_map_overlaps(&walk->graph->heap, page) || is_in_buffer(unknown, page) ||
		    slab_map_has_records(walk->graph->heap.slabs, at))
			continue;
		unknown->bytes += PAGE_BYTES;
		if (last && last->end == at)
			last->end = page.end;
		else
			g_array_append_val(ranges, page);
	}
}

static void add_unknown_mapping(struct unknown_memory *unknown, const struct proc_mapping *mapping)
{
	struct address_range left = {mapping->start, mapping->end}, gap;

	if (mapping->writable && !mapping->shared && !mapping->inode)
		while (slab_map_take_gap(unknown->walk->graph->heap.slabs, &left, &gap))
			add_unknown_pages(unknown, gap);
}

/*
 * The loader keeps the main thread's table of thread-local variables in memory of unknown use, and
 * a program may keep anything there. Like a stack, it has many stale pointers, so it is a stack's
 * kind of node.
 */
static void add_unknown(struct graph *graph, const struct unknown_memory *unknown)
{
	if (unknown->bytes > MAX_ROOT_BYTES) {
		graph->has_unread = true;
		return;
	}
	array_for_each(const struct address_range, range, unknown->ranges)
		graph_add(graph, (struct node){.start = range->start,
					       .bytes = range->end - range->start,
					       .kind = NODE_STACK});
}

void add_native_roots(struct graph_walk *walk, bool seeks_lost_blocks)
{
	g_autoptr(GArray) buffers = list_buffers(walk->graph);
	g_autoptr(GArray) ranges = array_new(struct address_range);
	struct unknown_memory unknown = {walk, buffers, .ranges = ranges};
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
		    !heap_map_find(&walk->graph->heap, mapping->end - 1, &block))
			graph_add(walk->graph, root);
		else if (seeks_lost_blocks)
			add_unknown_mapping(&unknown, mapping);
		before = mapping;
	}
	add_unknown(walk->graph, &unknown);
}
