/*
 * Samples recent blocks evenly from each allocator's live blocks and from those that outlived its
 * tracing windows.
 */
#include "tracker/recent_blocks.h"

#include "tracker/intermittent_tracing.h"

#define MAX_BLOCKS_PER_POOL 4096

static void release_stack(void *block)
{
	stack_release(((struct probed_block *)block)->stack);
}

/* Each picked block represents `stride` blocks: itself and those that were skipped. */
static void pick(const struct allocations *allocations, enum pool pool,
		 const struct live_block *block, u32 stride, GArray *picked)
{
	const struct owner *owner = allocations_owner(allocations, block->holding);
	struct probed_block probed = {
		.address = block->address,
		.time_ns = block->time_ns,
		.size_bytes = (s64)block->size_bytes,
		.weight_bytes = allocations_weigh(allocations, pool, block).bytes * stride,
		.layer = owner->layer,
		.on_device = owner->on_device,
		.windowed = owner->windowed,
		.stack = owner->trace->stack,
	};

	if (owner->on_trial || !probed.stack || !probed.stack->lead)
		return;
	stack_hold(probed.stack);
	g_array_append_val(picked, probed);
}

static void pick_live(const struct allocations *allocations, enum pool pool, u64 since_ns,
		      GArray *picked)
{
	u32 count = 0, seen = 0;

	table_for_each(const struct live_block, block, allocations_blocks(allocations, pool))
		count += block->time_ns >= since_ns;
	u32 stride = count / MAX_BLOCKS_PER_POOL + 1;

	table_for_each(const struct live_block, block, allocations_blocks(allocations, pool))
		if (block->time_ns >= since_ns && seen++ % stride == 0)
			pick(allocations, pool, block, stride, picked);
}

GArray *recent_blocks_list(const struct tracked_process *process, u64 since_ns)
{
	GArray *picked = array_new(struct probed_block);

	g_array_set_clear_func(picked, release_stack);
	pick_live(process->allocations, POOL_PINNED, since_ns, picked);
	for (enum source source = 0; source < BLOCK_SOURCE_COUNT; source++) {
		g_autoptr(GArray) survivors = array_new(struct live_block);

		pick_live(process->allocations, pool_of_source(source), since_ns, picked);
		windows_list_blocks(&process->sources[source], survivors);
		array_for_each(const struct live_block, block, survivors)
			if (block->time_ns >= since_ns)
				pick(process->allocations, pool_of_source(source), block, 1,
				     picked);
	}
	return picked;
}

bool recent_block_is_live(const struct tracked_process *process, const struct probed_block *block)
{
	for (enum pool pool = 0; !block->windowed && pool < POOL_COUNT; pool++) {
		const struct live_block *live =
			table_find(allocations_blocks(process->allocations, pool), block->address);

		if (live && live->time_ns == block->time_ns)
			return true;
	}
	return block->windowed;
}
