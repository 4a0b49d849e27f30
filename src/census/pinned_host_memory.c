/*
 * Finds PyTorch's pinned host blocks. The allocator is recognised by its C++ class. Its tables
 * point to a record for each block, in which the size is followed by the address. The offset of
 * those two fields differs between releases.
 */
#include "census/pinned_host_memory.h"

#include "runtime/cxx/objects.h"

#define ALLOCATOR_CLASS "HostAllocatorImpl"
/* Bytes to read of a block's record. Its size and address come first, or after a mutex. */
#define RECORD_BYTES 128

static void read_record(const struct census_subject *subject, const struct graph *graph, u32 node,
			GArray *blocks)
{
	const struct node *record = graph_node(graph, node);
	g_auto(CxxObject) object =
		cxx_object_read(&subject->memory, node_address(record), RECORD_BYTES);

	for (u32 at = 0; record->kind == NODE_NATIVE && at + 2 < object.count; at++) {
		u64 size_bytes = object.words[at], start = object.words[at + 1];
		const struct proc_mapping *mapping = proc_maps_find(&subject->maps, start);

		if (!mapping || !mapping->shared || !size_bytes ||
		    size_bytes > mapping->end - start)
			continue;
		struct pinned_block block = {{start, start + size_bytes},
					     graph_find_allocation(graph, start, 0) != NO_NODE};

		/*
		 * The flag after the address is set while C++ code uses the block without a tensor.
		 */
		if (block.has_tensor || !(u8)object.words[at + 2])
			g_array_append_val(blocks, block);
		return;
	}
}

static int by_address(const void *left, const void *right)
{
	return COMPARE(((const struct pinned_block *)left)->range.start,
		       ((const struct pinned_block *)right)->range.start);
}

/* Each block is listed in several tables, so duplicates are dropped. */
static void drop_overlaps(GArray *blocks)
{
	u32 kept = 0;
	u64 end = 0;

	g_array_sort(blocks, by_address);
	array_for_each(const struct pinned_block, block, blocks) {
		if (block->range.start < end)
			continue;
		end = block->range.end;
		g_array_index(blocks, struct pinned_block, kept++) = *block;
	}
	g_array_set_size(blocks, kept);
}

GArray *census_find_pinned(const struct census_subject *subject, const struct graph *graph)
{
	GArray *blocks = array_new(struct pinned_block);
	u32 label = 1;

	while (label < graph->labels->len &&
	       !strstr(graph_label_at(graph, label)->name ?: "", ALLOCATOR_CLASS))
		label++;
	for (u32 i = 0; label < graph->labels->len && i < graph->nodes->len; i++) {
		if (graph_node(graph, i)->label != label)
			continue;
		graph_for_each_edge(table, graph, i)
			graph_for_each_edge(record, graph, table->target)
				read_record(subject, graph, record->target, blocks);
	}
	drop_overlaps(blocks);
	return blocks;
}
