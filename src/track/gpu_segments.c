/* Lays the framework's tensors over the driver's blocks, and sums both by device. */
#include "track/gpu_state.h"

/* A range of device addresses, and the block behind it. */
struct segment {
	u64 start, end;
	struct gpu_block *block;
	bool occupied;
};

struct device_usage *gpu_usage_of(GArray *usages, s32 device)
{
	struct device_usage added = {.device = device};

	array_for_each(struct device_usage, usage, usages)
		if (usage->device == device)
			return usage;
	g_array_append_val(usages, added);
	return &g_array_index(usages, struct device_usage, usages->len - 1);
}

static int compare_segments(const void *a, const void *b)
{
	return COMPARE(((const struct segment *)a)->start, ((const struct segment *)b)->start);
}

static void add_segment(GArray *segments, u64 start, u64 end, struct gpu_block *block)
{
	struct segment segment = {.start = start, .end = end, .block = block};

	if (block && !block->on_host)
		g_array_append_val(segments, segment);
}

static GArray *list_segments(struct gpu_tracker *tracker)
{
	GArray *segments = array_new(struct segment);

	table_for_each(struct gpu_block, block, &tracker->blocks)
		if (!block->is_physical && !block->is_array)
			add_segment(segments, block->key, block->key + block->size_bytes, block);
	for (GTreeNode *node = g_tree_node_first(tracker->mappings); node;
	     node = g_tree_node_next(node)) {
		const struct gpu_mapping *mapping = g_tree_node_value(node);

		add_segment(segments, mapping->start, mapping->end,
			    table_find(&tracker->blocks, mapping->block));
	}
	g_array_sort(segments, compare_segments);
	return segments;
}

static u32 first_ending_after(const GArray *segments, u64 address)
{
	u32 low = 0, high = segments->len;

	while (low < high) {
		u32 middle = low + (high - low) / 2;

		if (g_array_index(segments, struct segment, middle).end > address)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* A block with a tensor in it is the framework's and on the tensor's device, whatever its stack. */
static void occupy(struct gpu_tracker *tracker, struct segment *segment,
		   const struct device_usage *usage)
{
	struct gpu_block *block = segment->block;

	segment->occupied = true;
	if (block->framework == FRAMEWORK_NONE)
		block->framework = usage->gauged
					   ?: usage->totals ? FRAMEWORK_PYTORCH
							    : FRAMEWORK_BFC;
	if (block->device != UNKNOWN || usage->device == UNKNOWN)
		return;
	gpu_block_move(tracker, block, usage->device);
	gpu_context_locate(tracker, block->context, usage->device);
}

/* Gives a device to those blocks for which one has become known. */
static void place_strays(struct gpu_tracker *tracker, s32 pytorch_device)
{
	table_for_each(struct gpu_block, block, &tracker->blocks) {
		if (block->on_host || block->device != UNKNOWN)
			continue;
		s32 ordinal = gpu_context_ordinal(&tracker->contexts, block->context);
		s32 device = gpu_tracker_device(tracker, ordinal);

		if (device == UNKNOWN && block->framework == FRAMEWORK_PYTORCH)
			device = pytorch_device;
		if (device != UNKNOWN)
			gpu_block_move(tracker, block, device);
	}
}

static void add_tensor(struct gpu_tracker *tracker, GArray *segments,
		       const struct live_block *tensor, struct device_usage *usage)
{
	s64 bytes = ledger_weigh(tracker->ledger, POOL_DEVICE_TENSORS, tensor).bytes;
	u64 end = tensor->address + tensor->size_bytes;

	usage->has_tensors = true;
	usage->tensors_sampled |= bytes != (s64)tensor->size_bytes;
	usage->tensor_bytes += bytes;
	/* In an expandable segment, one tensor spans many mappings. */
	for (u32 i = first_ending_after(segments, tensor->address); i < segments->len; i++) {
		struct segment *segment = &g_array_index(segments, struct segment, i);

		if (segment->start >= end)
			break;
		occupy(tracker, segment, usage);
		usage->placed_tensor_bytes +=
			MIN(end, segment->end) - MAX(tensor->address, segment->start);
	}
}

static s64 overlap_bytes(const GArray *ranges, u64 start, u64 end)
{
	s64 bytes = 0;

	array_for_each(const struct address_range, range, ranges)
		if (range->start < end && range->end > start)
			bytes += (s64)(MIN(end, range->end) - MAX(start, range->start));
	return bytes;
}

/* So is a block within a segment that the framework lists, as one that is mapped again after a
 * sleep. */
static void add_listed_segments(struct gpu_tracker *tracker, GArray *segments,
				const struct cache_listing *listing, struct device_usage *usage)
{
	array_for_each(const struct gpu_segment, listed, listing->segments) {
		u64 end = listed->address + listed->size_bytes;

		/* Only a pool with an allocator of its own can be unmapped by others. */
		if (!listed->private_pool)
			continue;
		usage->unmapped_bytes += overlap_bytes(tracker->holes, listed->address, end);
		for (u32 i = first_ending_after(segments, listed->address);
		     i < segments->len && g_array_index(segments, struct segment, i).start < end;
		     i++)
			occupy(tracker, &g_array_index(segments, struct segment, i), usage);
	}
}

void gpu_measure_usage(struct gpu_tracker *tracker, GArray *usages, s32 pytorch_device)
{
	g_autoptr(GArray) segments = list_segments(tracker);
	const struct table *tensors = ledger_blocks(tracker->ledger, POOL_DEVICE_TENSORS);

	table_for_each(const struct live_block, tensor, tensors) {
		const struct owner *owner = ledger_owner(tracker->ledger, tensor->group);

		if (owner->on_device)
			add_tensor(tracker, segments, tensor, gpu_usage_of(usages, owner->device));
	}
	array_for_each(const struct gpu_cache, cache, tracker->caches.all)
		if (cache->reading.exact_listing)
			add_listed_segments(tracker, segments, cache->reading.exact_listing,
					    gpu_usage_of(usages, cache->device));
	place_strays(tracker, pytorch_device);
	array_for_each(const struct segment, segment, segments)
		if (!segment->occupied && segment->block->framework == FRAMEWORK_PYTORCH)
			gpu_usage_of(usages, segment->block->device)->empty_segment_bytes +=
				segment->end - segment->start;
	table_for_each(const struct gpu_block, block, &tracker->blocks) {
		if (block->on_host)
			continue;
		struct device_usage *usage = gpu_usage_of(usages, block->device);

		usage->block_bytes += block->size_bytes;
		usage->managed_bytes += block->managed ? block->size_bytes : 0;
		usage->segment_bytes[block->framework] += block->size_bytes;
		usage->has_expandable_segments |=
			block->is_physical && block->framework == FRAMEWORK_PYTORCH;
	}
}
