/*
 * Finds the owner of each block that the probes recorded, and sums the blocks by owner and source
 * line.
 */
#include "census/join_stacks.h"

#include "model/censuses.h"

#define MAX_LINES_PER_OWNER 8
#define MAX_LINES 128

/* What is above a node in the owner tree. Any lower value is an index into `containers`. */
enum {
	BELOW_NOTHING_KNOWN = UINT8_MAX - 1, /* a block to which no pointer was seen */
	BELOW_A_ROOT,
};

static u8 *find_ancestors(const struct survey *survey, const GArray *containers)
{
	u32 count = survey->graph.nodes->len;
	u8 *below = memset(g_malloc(count + 1), BELOW_A_ROOT, count + 1);

	for (u32 i = 0; i < containers->len; i++)
		below[g_array_index(containers, struct named_node, i).node] = i;
	array_for_each(const u32, node, survey->tree.order) {
		u32 parent = survey->tree.parents[*node];

		if (below[*node] != BELOW_A_ROOT)
			continue;
		if (tree_is_node(parent))
			below[*node] = below[parent];
		else if (parent == PARENT_UNKNOWN)
			below[*node] = BELOW_NOTHING_KNOWN;
	}
	return below;
}

/* Nothing is called unreferenced unless the search for pointers was complete. */
static void set_owner(const struct survey *survey, struct owner_line *line,
		      const struct tally *tally, const GArray *containers, u8 below)
{
	if (below < containers->len)
		line->variable = g_array_index(containers, struct named_node, below).name;
	else if (tally->kind == OWNER_VARIABLE)
		line->variable = tally->name;
	else if (tally->kind == OWNER_GARBAGE)
		line->part = line->on_device ? PART_DEVICE_GARBAGE : PART_GARBAGE;
	else if (tally->kind == OWNER_NATIVE && below != BELOW_NOTHING_KNOWN)
		line->part = PART_NATIVE;
	else if (tally->kind == OWNER_NATIVE && !survey->graph.has_unread)
		line->part = PART_UNREFERENCED;
}

void census_join_blocks(const struct survey *survey, const GArray *containers, const GArray *blocks,
			struct snapshot *out)
{
	g_autofree u8 *below = blocks->len ? find_ancestors(survey, containers) : NULL;

	for (u32 i = 0; below && i < blocks->len; i++) {
		const struct probed_block *block = &g_array_index(blocks, struct probed_block, i);
		u32 node = graph_find_allocation(&survey->graph, block->address, block->size_bytes);
		u32 tally = node == NO_NODE ? NO_TALLY : survey->tallies.of_node[node];
		struct owner_line line = {
			.pid = survey->subject->pid,
			.part = PART_VARIABLES,
			.layer = block->layer,
			.on_device = block->on_device,
			.stack = tally == NO_TALLY ? NULL : block->stack,
			.bytes = block->weight_bytes,
		};

		if (line.stack)
			set_owner(survey, &line, tally_at(&survey->tallies, tally), containers,
				  below[node]);
		snapshot_add_owner_line(out, &line);
	}
}

static u32 count_lines_of(const GArray *lines, const struct owner_line *sibling)
{
	u32 count = 0;

	array_for_each(const struct owner_line, line, lines)
		count += have_same_owner(line, sibling);
	return count;
}

static int largest_first(const void *left, const void *right)
{
	return COMPARE(((const struct owner_line *)right)->bytes,
		       ((const struct owner_line *)left)->bytes);
}

/* A snapshot has one copy of each string, so equal names are the same pointer. */
static u64 key_of(const struct owner_line *line)
{
	const struct frame *lead = line->stack->lead;
	u64 place = (u64)lead->line << 32 | line->layer << 16 | line->part << 8 | line->on_device;

	return hash_mix(hash_mix((uintptr_t)line->variable, (uintptr_t)frame_site(lead)), place) |
	       1;
}

static GArray *sum_by_line(GArray *blocks)
{
	struct numbered_sum {
		u64 key;
		u32 index;
	};
	struct table indexes = TABLE_OF(struct numbered_sum);
	GArray *sums = array_new(struct owner_line);

	g_array_sort(blocks, largest_first);
	array_for_each(const struct owner_line, block, blocks) {
		bool added;
		struct numbered_sum *sum =
			block->stack ? table_put(&indexes, key_of(block), &added) : NULL;

		if (sum && added) {
			sum->index = sums->len;
			g_array_append_vals(sums, block, 1);
		} else if (sum) {
			g_array_index(sums, struct owner_line, sum->index).bytes += block->bytes;
		}
	}
	table_clear(&indexes);
	g_array_sort(sums, largest_first);
	return sums;
}

void census_sum_lines(struct snapshot *out, const struct snapshot *earlier)
{
	g_autoptr(GArray) sums = sum_by_line(out->owner_lines);

	g_array_unref(out->owner_lines);
	out->owner_lines = array_new(struct owner_line);
	array_for_each(const struct owner_line, sum, sums)
		if (out->owner_lines->len < MAX_LINES &&
		    count_lines_of(out->owner_lines, sum) < MAX_LINES_PER_OWNER)
			g_array_append_vals(out->owner_lines, sum, 1);
	if (earlier)
		array_for_each(const struct owner_line, old, earlier->owner_lines)
			if (out->owner_lines->len < MAX_LINES && !count_lines_of(sums, old))
				snapshot_add_owner_line(out, old);
	snapshot_hold_stacks(out);
}
