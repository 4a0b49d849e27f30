/* Resolves a pointer to the node that it points to, and adds the edge. */
#include "census/sampling.h"
#include "runtime/cpython/gc_traversal.h"

#define LEAST_ADDRESS (64 * KIB)
/*
 * A pointer must be this close to a block's start. Stale ones often point deep into large blocks.
 */
#define MAX_INNER_BYTES 128
/* Aligned data starts this far into its block at most. */
#define MAX_PADDING_BYTES (SMALL_PAGE_BYTES + 64)
/*
 * A block many times larger than a buffer in it belongs to an allocator, and holds other buffers
 * too.
 */
#define MAX_SPARE_TIMES 8
#define MAX_SPARE_BYTES (64 * KIB)
/* A malloc rounds a request up to its size class by at most a quarter. */
#define SIZE_CLASS_PARTS 4
#define MAX_RANGE_BYTES (1ULL << 41)
#define LEAST_REFRESHED_BYTES (128 * KIB)
/* After this many pages without a pointer, the rest of a block is probably data too. */
#define PAGES_LIKE_DATA 4
/* One census still searches up to this many bytes of likely data for pointers. */
#define MAX_SEARCHED_DATA_BYTES (256 * MIB)
/*
 * Once there are too many blocks to follow them all, pointers between blocks of this size still are
 * followed. Such blocks are few, and a long chain of them would otherwise lose its owner.
 */
#define LARGE_BLOCK_BYTES (16 * KIB)

static u32 walk_range(struct graph_walk *walk, u64 start, enum node_kind kind)
{
	return start < LEAST_ADDRESS || start >= USER_ADDRESS_END
		       ? NO_NODE
		       : graph_range(walk->graph, start, kind);
}

u32 walk_object(struct graph_walk *walk, u64 address)
{
	struct heap_block block;

	if (!heap_map_find(&walk->graph->heap, address, &block) ||
	    address - block.range.start > PYTHON_MAX_LEAD_BYTES)
		return walk_range(walk, address, NODE_OBJECT);
	u32 index = graph_block(walk->graph, &block);
	struct node *node = index == NO_NODE ? NULL : graph_node(walk->graph, index);

	if (node && node->kind == NODE_NATIVE && !node->label && !node->edge_count) {
		node->kind = NODE_OBJECT;
		node->lead_bytes = address - block.range.start;
	}
	return index;
}

static u32 walk_beyond_blocks(struct graph_walk *walk, u64 address)
{
	struct python_heap *python = walk->subject->python;
	struct python_object object;

	if (!census_subject_may_have_object(walk->subject, address))
		return NO_NODE;
	if (python && python_heap_object(python, address, &object))
		return walk_range(walk, address, NODE_OBJECT);
	u32 label = label_of_class(&walk->labeller, address);

	return graph_label_at(walk->graph, label)->torch ? walk_range(walk, address, NODE_NATIVE)
							 : NO_NODE;
}

bool link_word(struct graph_walk *walk, u64 word, enum edge_strength strength, bool beyond_blocks)
{
	struct heap_block block;
	u32 target = NO_NODE;

	if (word < LEAST_ADDRESS || word >= USER_ADDRESS_END || word % 8)
		return false;
	bool is_in_block = heap_map_find(&walk->graph->heap, word, &block);

	/* The block may have been freed and split into other blocks since the heap was listed. */
	if (beyond_blocks && (!is_in_block || word - block.range.start > PYTHON_MAX_LEAD_BYTES))
		target = walk_beyond_blocks(walk, word);
	if (target == NO_NODE && is_in_block && word - block.range.start <= MAX_INNER_BYTES)
		target = graph_block(walk->graph, &block);
	graph_link(walk->graph, walk->current, target, strength);
	return target != NO_NODE;
}

bool link_guess(struct graph_walk *walk, u64 word, bool beyond_blocks)
{
	struct heap_block block;

	if (link_word(walk, word, STRENGTH_GUESSED, beyond_blocks))
		return true;
	if (!walk->is_past_reachable && word % 8 == 0 &&
	    heap_map_find(&walk->graph->heap, word, &block) && !heap_block_is_small_slot(&block))
		graph_link(walk->graph, walk->current, graph_block(walk->graph, &block),
			   STRENGTH_INNER);
	return false;
}

/*
 * Whether to search one more page that looks like plain data. A missed pointer in a reachable block
 * would make a live block seem lost.
 */
static bool searches_data(struct graph_walk *walk)
{
	if (walk->is_past_reachable)
		return false;
	walk->searched_data_bytes += SMALL_PAGE_BYTES;
	walk->graph->has_unread |= walk->searched_data_bytes > MAX_SEARCHED_DATA_BYTES;
	return !walk->graph->has_unread;
}

static bool link_large_block(struct graph_walk *walk, u64 word)
{
	struct heap_block block;

	return word % 8 == 0 && heap_map_find(&walk->graph->heap, word, &block) &&
	       block.range.end - block.range.start >= LARGE_BLOCK_BYTES &&
	       link_guess(walk, word, false);
}

void link_words(struct graph_walk *walk, struct address_range range)
{
	bool is_root = graph_node(walk->graph, walk->current)->kind >= NODE_GLOBALS;
	u64 words[SMALL_PAGE_BYTES / 8];
	u32 misses = 0;

	for (u64 at = range.start, next;; at = next) {
		at = resident_map_next(&walk->subject->resident, at, range.end);
		next = MIN((at | (SMALL_PAGE_BYTES - 1)) + 1, range.end);
		bool only_large = !walk->is_past_reachable && !sampling_admits_guesses(walk);

		if (at >= range.end || walk->subject->is_late ||
		    (only_large &&
		     (range.end - range.start < LARGE_BLOCK_BYTES || misses >= PAGES_LIKE_DATA)) ||
		    (misses >= PAGES_LIKE_DATA && !is_root && !searches_data(walk)))
			return;
		misses++;
		if (!remote_read(&walk->subject->memory, at, words, next - at))
			continue;
		u32 count = walk->graph->nodes->len;

		for (u64 i = 0; i < (next - at) / 8; i++)
			if (only_large ? link_large_block(walk, words[i])
				       : link_guess(walk, words[i], false))
				misses = 0;
		walk->guessed_count += walk->graph->nodes->len - count;
	}
}

static bool fills(const struct heap_block *block, u64 address, u64 size_bytes, u64 most_bytes)
{
	/* A glibc chunk's data may extend into the first word of the next chunk's header. */
	return address - block->range.start <= MAX_PADDING_BYTES &&
	       address + size_bytes <= block->range.end + 8 &&
	       block->range.end - block->range.start <= most_bytes + MAX_SPARE_BYTES;
}

/* A buffer that is reallocated in each step may be newer than our list of resident pages. */
static bool add_new_pages(struct graph_walk *walk, u64 address, u64 size_bytes)
{
	return walk->is_early && size_bytes >= LEAST_REFRESHED_BYTES &&
	       size_bytes < MAX_RANGE_BYTES && address < USER_ADDRESS_END - size_bytes &&
	       census_subject_add_new_pages(walk->subject,
					    (struct address_range){address, address + size_bytes});
}

/*
 * If the buffer lies at the start of a heap block of at most `most_bytes` plus MAX_SPARE_BYTES, the
 * whole block counts as the buffer. Otherwise only its own bytes do.
 */
static void link_buffer(struct graph_walk *walk, u64 address, u64 size_bytes, u64 most_bytes)
{
	const struct proc_maps *maps = &walk->subject->maps;
	bool has_pages = add_new_pages(walk, address, size_bytes);
	struct heap_block block;
	u32 index;

	if (heap_map_find(&walk->graph->heap, address, &block) &&
	    fills(&block, address, size_bytes, most_bytes))
		index = graph_block(walk->graph, &block);
	else if (has_pages ||
		 (size_bytes && size_bytes < MAX_RANGE_BYTES && proc_maps_find(maps, address) &&
		  proc_maps_find(maps, address + size_bytes - 1)))
		index = walk_range(walk, address, NODE_DATA);
	else
		return;
	if (index == NO_NODE || index == walk->current)
		return;
	struct node *node = graph_node(walk->graph, index);

	if (node->kind == NODE_NATIVE && !node->label) {
		node->kind = NODE_DATA;
		node->edge_count = 0;
	}
	if (node->kind != NODE_DATA)
		return;
	if (!node->is_block)
		node->bytes = MAX(node->bytes, size_bytes);
	graph_link(walk->graph, walk->current, index, STRENGTH_SURE);
}

void link_data(struct graph_walk *walk, u64 address, u64 size_bytes)
{
	link_buffer(walk, address, size_bytes, size_bytes * MAX_SPARE_TIMES);
}

void link_fixed_data(struct graph_walk *walk, u64 address, u64 size_bytes)
{
	link_buffer(walk, address, size_bytes, size_bytes + size_bytes / SIZE_CLASS_PARTS);
}

void link_device(struct graph_walk *walk, u64 address, u64 size_bytes, u32 ordinal)
{
	u32 index = walk->subject->caches ? walk_range(walk, address, NODE_DEVICE) : NO_NODE;
	struct node *node = index == NO_NODE ? NULL : graph_node(walk->graph, index);

	if (!node || node->kind != NODE_DEVICE)
		return;
	node->bytes = MAX(node->bytes, size_bytes);
	node->lead_bytes = ordinal;
	graph_link(walk->graph, walk->current, index, STRENGTH_SURE);
}
