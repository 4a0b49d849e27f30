/*
 * Adds, moves and removes the GPU driver's blocks, and updates the allocation table and the
 * stream-ordered sums to match.
 */
#include "tracker/gpu/state.h"

static enum pool pool_of(const struct gpu_block *block)
{
	return block->on_host ? POOL_PINNED : POOL_GPU;
}

static void enter_in_allocations(struct gpu_tracker *gpu, const struct gpu_block *block)
{
	gpu_streams_count(gpu, block, 1, block->time_ns);
	if (block->was_passed_over)
		return;
	struct owner owner = {
		.trace = block->trace,
		.layer = block->on_host ? LAYER_PINNED : LAYER_GPU,
		.device = block->device,
		.on_device = !block->on_host,
	};
	struct live_block entry = {
		.address = block->key,
		.size_bytes = block->size_bytes,
		.time_ns = block->time_ns,
		.holding = allocations_holding(gpu->allocations, &owner),
		.interval_bytes = block->interval_bytes,
	};

	if (block->is_array)
		allocations_mark_estimated(gpu->allocations, entry.holding);
	allocations_add(gpu->allocations, pool_of(block), &entry);
}

void gpu_block_add(struct gpu_tracker *gpu, struct gpu_block block)
{
	/* The free of an earlier block at this address may not have returned yet. */
	gpu_block_remove(gpu, block.key, block.time_ns);
	*(struct gpu_block *)table_put(&gpu->blocks, block.key, NULL) = block;
	enter_in_allocations(gpu, &block);
}

void gpu_block_remove(struct gpu_tracker *gpu, u64 key, u64 time_ns)
{
	struct gpu_block *block = table_find(&gpu->blocks, key);

	if (!block)
		return;
	if (block->framework == FRAMEWORK_PYTORCH) {
		struct segment_release release = {time_ns, block->device, block->size_bytes};

		g_array_append_val(gpu->releases, release);
	}
	gpu_streams_count(gpu, block, -1, time_ns);
	allocations_remove(gpu->allocations, pool_of(block), key);
	table_remove(&gpu->blocks, block);
}

void gpu_block_move(struct gpu_tracker *gpu, struct gpu_block *block, s32 device)
{
	gpu_streams_count(gpu, block, -1, block->time_ns);
	block->device = device;
	enter_in_allocations(gpu, block);
}

void gpu_block_missed(struct gpu_tracker *gpu, enum framework caller, u64 time_ns)
{
	struct segment_release release = {time_ns, UNKNOWN, UNKNOWN};

	if (caller == FRAMEWORK_PYTORCH)
		g_array_append_val(gpu->releases, release);
}
