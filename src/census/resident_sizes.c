/*
 * Computes each node's resident size. Nodes that are not heap blocks are measured first, in order
 * of address. Heap blocks then get the bytes that those do not cover.
 */
#include "census/resident_sizes.h"

#include "runtime/glibc/chunks.h"

/* PyTorch rounds the size of each GPU tensor up to a multiple of this. */
#define DEVICE_UNIT_BYTES 512
#define LARGE_BUFFER_BYTES MIB

struct placed_node {
	u64 start;
	u32 node;
};

static int by_start(const void *left, const void *right)
{
	return COMPARE(((const struct placed_node *)left)->start,
		       ((const struct placed_node *)right)->start);
}

static u64 device_bytes_of(const struct census_subject *subject, const struct node *node)
{
	array_for_each(const struct census_cache, cache, subject->caches) {
		const struct census_block *block = table_find(&cache->block_sizes, node->start);

		/*
		 * Check the block's size: in a busy job, another tensor may have the block by now.
		 */
		if (block && block->size_bytes >= node->bytes &&
		    block->size_bytes <= (u64)node->bytes + 2 * MIB)
			return block->size_bytes;
	}
	return (node->bytes + DEVICE_UNIT_BYTES - 1) / DEVICE_UNIT_BYTES * DEVICE_UNIT_BYTES;
}

/* Replaces a node's size with its resident bytes. */
static void set_weight(struct scales *scales, struct graph *graph, u32 index, s64 bytes)
{
	struct node *node = graph_node(graph, index);

	if (node->bytes >= LARGE_BUFFER_BYTES) {
		s64 all_bytes = resident_map_bytes(scales->resident, node->start,
						   node->start + node->bytes);
		struct untouched_part part = {index, (s64)node->bytes - all_bytes};

		/*
		 * If the node overlaps another buffer, only that buffer counts the untouched bytes.
		 */
		if (part.bytes > 0 && bytes >= all_bytes)
			g_array_append_val(scales->untouched, part);
	}
	node->bytes = bytes;
}

static void weigh_ranges(const struct census_subject *subject, struct graph *graph,
			 struct scales *scales)
{
	g_autoptr(GArray) ranges = array_new(struct placed_node);
	u64 covered = 0, device_covered = 0;

	for (u32 i = 0; i < graph->nodes->len; i++) {
		struct node *node = graph_node(graph, i);

		/* The bytes of frames, globals and stacks are counted with their mapping. */
		if (node->kind >= NODE_FRAME)
			node->bytes = 0;
		else if (!node->is_block && node->bytes)
			g_array_append_val(ranges, ((struct placed_node){node->start, i}));
	}
	g_array_sort(ranges, by_start);
	array_for_each(const struct placed_node, placed, ranges) {
		struct node *node = graph_node(graph, placed->node);
		const struct proc_mapping *mapping = proc_maps_find(&subject->maps, node->start);
		struct address_range range = {MAX(placed->start, covered),
					      placed->start + node->bytes};

		if (node->kind == NODE_DEVICE) {
			/* One library's array may be a part of another's, as through DLPack. */
			node->bytes =
				range.end <= device_covered ? 0 : device_bytes_of(subject, node);
			device_covered = MAX(device_covered, range.end);
			continue;
		}
		if (node->kind == NODE_OBJECT)
			range.end = mapping ? MIN(range.end, mapping->end) : 0;
		set_weight(scales, graph, placed->node,
			   resident_map_bytes(&subject->resident, range.start, range.end));
		if (range.start < range.end)
			g_array_append_val(scales->taken, range);
		covered = MAX(covered, range.end);
	}
}

struct scales census_weigh(const struct census_subject *subject, struct graph *graph)
{
	struct scales scales = {&subject->resident, array_new(struct address_range),
				array_new(struct untouched_part)};

	weigh_ranges(subject, graph, &scales);
	for (u32 i = 0; i < graph->nodes->len; i++) {
		const struct node *node = graph_node(graph, i);
		u64 start = (u64)node->start - (node->has_header ? GLIBC_HEADER_BYTES : 0);

		if (node->is_block)
			set_weight(&scales, graph, i,
				   scales_bytes(&scales, start, node->start + node->bytes));
	}
	return scales;
}

void scales_clear(struct scales *scales)
{
	g_clear_pointer(&scales->taken, g_array_unref);
	g_clear_pointer(&scales->untouched, g_array_unref);
}

s64 scales_bytes(const struct scales *scales, u64 start, u64 end)
{
	const struct address_range *taken = (const void *)scales->taken->data;
	u32 first = 0;
	s64 bytes = 0;

	for (u32 last = scales->taken->len; first < last;) {
		u32 middle = first + (last - first) / 2;

		if (taken[middle].end <= start)
			first = middle + 1;
		else
			last = middle;
	}
	for (; first < scales->taken->len && taken[first].start < end; first++) {
		bytes += resident_map_bytes(scales->resident, start, taken[first].start);
		start = taken[first].end;
	}
	return bytes + resident_map_bytes(scales->resident, start, end);
}
