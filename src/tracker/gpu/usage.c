/*
 * Computes usage per device: matches tensors to the driver blocks that contain them, and sums both.
 */
#include "tracker/gpu/state.h"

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

static GArray *list_segments(struct gpu_tracker *gpu)
{
	GArray *segments = array_new(struct segment);

	table_for_each(struct gpu_block, block, &gpu->blocks)
		if (!block->is_physical && !block->is_array)
			add_segment(segments, block->key, block->key + block->size_bytes, block);
	for (GTreeNode *node = g_tree_node_first(gpu->mappings); node;
	     node = g_tree_node_next(node)) {
		const struct gpu_mapping *mapping = g_tree_node_value(node);

		add_segment(segments, mapping->start, mapping->end,
			    table_find(&gpu->blocks, mapping->block));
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

/*
 * Marks a segment as in use. A block that contains a tensor belongs to the framework and is on the
 * tensor's device, whatever its stack shows.
 */
static void occupy(struct gpu_tracker *gpu, struct segment *segment,
		   const struct device_usage *usage)
{
	struct gpu_block *block = segment->block;

	segment->occupied = true;
	if (block->framework == FRAMEWORK_NONE)
		block->framework = usage->polled
					   ?: usage->totals ? FRAMEWORK_PYTORCH
							    : FRAMEWORK_BFC;
	if (block->device != UNKNOWN || usage->device == UNKNOWN)
		return;
	gpu_block_move(gpu, block, usage->device);
	block->was_placed_by_tensor = true;
}

struct placed_context {
	u64 context;
	s32 device;
};

/*
 * Assigns a device to each block that has none: the device of a tensor in the same context, or
 * else, for a PyTorch block, the only device that PyTorch uses.
 */
static void place_strays(struct gpu_tracker *gpu, s32 pytorch_device)
{
	struct table contexts = TABLE_OF(struct placed_context);

	table_for_each(const struct gpu_block, block, &gpu->blocks)
		if (block->was_placed_by_tensor && block->context)
			((struct placed_context *)table_put(&contexts, block->context, NULL))
				->device = block->device;
	table_for_each(struct gpu_block, block, &gpu->blocks) {
		if (block->on_host || block->device != UNKNOWN)
			continue;
		const struct placed_context *known = table_find(&contexts, block->context);

		if (known)
			gpu_block_move(gpu, block, known->device);
		else if (block->framework == FRAMEWORK_PYTORCH && pytorch_device != UNKNOWN)
			gpu_block_move(gpu, block, pytorch_device);
	}
	table_clear(&contexts);
}

static void add_tensor(struct gpu_tracker *gpu, GArray *segments, const struct live_block *tensor,
		       struct device_usage *usage)
{
	s64 bytes = allocations_weigh(gpu->allocations, POOL_DEVICE_TENSORS, tensor).bytes;
	u64 end = tensor->address + tensor->size_bytes;

	usage->has_tensors = true;
	usage->tensors_sampled |= bytes != (s64)tensor->size_bytes;
	usage->tensor_bytes += bytes;
	/* In an expandable segment, one tensor spans many mappings. */
	for (u32 i = first_ending_after(segments, tensor->address); i < segments->len; i++) {
		struct segment *segment = &g_array_index(segments, struct segment, i);

		if (segment->start >= end)
			break;
		occupy(gpu, segment, usage);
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

/*
 * A block inside a segment that the framework lists belongs to the framework. This covers memory
 * that a server maps again when it wakes from sleep mode.
 */
static void add_listed_segments(struct gpu_tracker *gpu, GArray *segments,
				const struct cache_listing *listing, struct device_usage *usage)
{
	array_for_each(const struct gpu_segment, listed, listing->segments) {
		u64 end = listed->address + listed->size_bytes;

		/* Other code can unmap only a private pool, which has its own allocator. */
		if (!listed->private_pool)
			continue;
		usage->unmapped_bytes += overlap_bytes(gpu->holes, listed->address, end);
		for (u32 i = first_ending_after(segments, listed->address);
		     i < segments->len && g_array_index(segments, struct segment, i).start < end;
		     i++)
			occupy(gpu, &g_array_index(segments, struct segment, i), usage);
	}
}

void gpu_measure_usage(struct gpu_tracker *gpu, const GArray *caches, GArray *usages,
		       s32 pytorch_device)
{
	g_autoptr(GArray) segments = list_segments(gpu);
	const struct table *tensors = allocations_blocks(gpu->allocations, POOL_DEVICE_TENSORS);

	table_for_each(const struct live_block, tensor, tensors) {
		const struct owner *owner = allocations_owner(gpu->allocations, tensor->holding);

		if (owner->on_device)
			add_tensor(gpu, segments, tensor, gpu_usage_of(usages, owner->device));
	}
	array_for_each(const struct cache_reading, cache, caches)
		if (cache->exact_listing)
			add_listed_segments(gpu, segments, cache->exact_listing,
					    gpu_usage_of(usages, cache->device));
	place_strays(gpu, pytorch_device);
	array_for_each(const struct segment, segment, segments)
		if (!segment->occupied && segment->block->framework == FRAMEWORK_PYTORCH)
			gpu_usage_of(usages, segment->block->device)->empty_segment_bytes +=
				segment->end - segment->start;
	table_for_each(const struct gpu_block, block, &gpu->blocks) {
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

const struct device_reading *gpu_device_reading(const GArray *devices, s32 device)
{
	array_for_each(const struct device_reading, known, devices)
		if (known->device == device)
			return known;
	return NULL;
}

s32 gpu_device_number(const GArray *devices, s32 device)
{
	const struct device_reading *known = gpu_device_reading(devices, device);

	if (known)
		return known->number;
	return device == UNKNOWN ? UNKNOWN : device_unnumbered(device);
}
