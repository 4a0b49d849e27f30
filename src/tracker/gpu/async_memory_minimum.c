/*
 * Tracks the minimum over each step (the floor) of stream-ordered GPU memory, as from
 * cudaMallocAsync. Such blocks are allocated and freed as often as tensors, so their growth is also
 * measured by that minimum.
 */
#include "tracker/gpu/state.h"

static u64 key_of(s32 device)
{
	return (u64)(device - UNKNOWN) + 1;
}

/*
 * Calls from different threads can arrive out of order, but step_timing_add() needs time to go
 * forward.
 */
static void take_reading(struct stream_level *level, u64 time_ns)
{
	struct cache_counters counters = {.allocated_bytes = level->bytes};

	step_timing_add(&level->step_timing,
			MAX((double)time_ns / NS_PER_S, level->step_timing.latest_s), &counters);
}

void gpu_streams_count(struct gpu_tracker *gpu, const struct gpu_block *block, int sign,
		       u64 time_ns)
{
	if (!block->stream_ordered || block->on_host)
		return;
	struct stream_level *level = table_put(&gpu->stream_levels, key_of(block->device), NULL);

	level->bytes += sign * (s64)block->size_bytes;
	take_reading(level, time_ns);
}

void gpu_streams_describe(struct gpu_tracker *gpu, struct gpu_account *account, u64 now_ns)
{
	struct stream_level *level = table_find(&gpu->stream_levels, key_of(account->device));
	s64 swing_bytes = 0;

	if (level) {
		take_reading(level, now_ns);
		struct step_timing_summary summary = step_timing_summarise(&level->step_timing);

		swing_bytes = MAX(level->bytes - summary.floor_bytes, 0);
		if (summary.step_s > 0 && account->step_s == UNKNOWN)
			account->step_s = summary.step_s;
	}
	account->driver_floor_bytes = MAX(account->driver_bytes - swing_bytes, 0);
}

void gpu_streams_forget(struct gpu_tracker *gpu)
{
	table_for_each(struct stream_level, level, &gpu->stream_levels)
		step_timing_clear(&level->step_timing);
	table_clear(&gpu->stream_levels);
}
