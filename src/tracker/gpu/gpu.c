/* Creates a process's GPU tracker, and dispatches each driver call to the code that handles it. */
#include "tracker/gpu/state.h"

struct gpu_tracker *gpu_tracker_open(pid_t pid, struct allocations *allocations)
{
	struct gpu_tracker *gpu = g_new0(struct gpu_tracker, 1);

	gpu->pid = pid;
	gpu->allocations = allocations;
	gpu->blocks = TABLE_OF(struct gpu_block);
	gpu->releases = array_new(struct segment_release);
	gpu->stream_levels = TABLE_OF(struct stream_level);
	gpu->reckoned = snapshot_new();
	gpu->devices = array_new(struct device_reading);
	gpu_virtual_open(gpu);
	gpu_peaks_open(gpu);
	return gpu;
}

void gpu_tracker_forget(struct gpu_tracker *gpu)
{
	table_clear(&gpu->blocks);
	gpu_streams_forget(gpu);
	gpu_virtual_forget(gpu);
	allocations_remove_all(gpu->allocations, POOL_GPU);
	allocations_remove_all(gpu->allocations, POOL_PINNED);
}

void gpu_tracker_close(struct gpu_tracker *gpu)
{
	if (!gpu)
		return;
	gpu_tracker_forget(gpu);
	g_tree_unref(gpu->mappings);
	g_array_unref(gpu->steps);
	g_array_unref(gpu->holes);
	g_array_unref(gpu->releases);
	g_array_unref(gpu->devices);
	snapshot_unref(gpu->reckoned);
	g_free(gpu);
}

static void free_block(struct gpu_tracker *gpu, const struct driver_fact *call, u64 return_ns)
{
	const struct gpu_block *block = table_find(&gpu->blocks, call->address);

	if (!block && call->address)
		gpu_block_missed(gpu, call->caller, return_ns);
	else if (block && !block->is_physical && block->time_ns <= call->entry_ns)
		gpu_block_remove(gpu, block->key, return_ns);
}

void gpu_tracker_call(struct gpu_tracker *gpu, const struct driver_fact *call, u64 return_ns)
{
	struct gpu_block *placed =
		call->act == ACT_PLACE ? table_find(&gpu->blocks, call->address) : NULL;

	if (placed)
		gpu_block_move(gpu, placed, call->block.device);
	else if (call->act == ACT_FREE)
		free_block(gpu, call, return_ns);
	else if (call->act == ACT_ALLOCATE && !call->block.is_physical)
		gpu_block_add(gpu, call->block);
	else
		gpu_virtual_call(gpu, call, return_ns);
}

void gpu_tracker_mark_traces(const struct gpu_tracker *gpu)
{
	table_for_each(const struct gpu_block, block, &gpu->blocks)
		trace_mark(block->trace);
}

const struct table *gpu_tracker_blocks(const struct gpu_tracker *gpu)
{
	return &gpu->blocks;
}

void gpu_tracker_describe(const struct gpu_tracker *gpu, u32 first_row, u64 start_ns,
			  struct snapshot *snapshot)
{
	const struct snapshot *reckoned = gpu->reckoned;

	for (u32 i = first_row; i < snapshot->rows->len; i++) {
		struct row *row = &g_array_index(snapshot->rows, struct row, i);

		if (row->on_device)
			row->device = gpu_device_number(gpu->devices, row->device);
	}
	g_array_append_vals(snapshot->gpu_accounts, reckoned->gpu_accounts->data,
			    reckoned->gpu_accounts->len);
	for (u32 i = peaks_copy(reckoned, snapshot); i < snapshot->peaks->len; i++) {
		struct peak *peak = &g_array_index(snapshot->peaks, struct peak, i);

		if (peak->is_traced)
			peak->elapsed_s = MAX(peak->elapsed_s - (double)start_ns / NS_PER_S, 0);
	}
	pointers_for_each(const char, note, reckoned->notes)
		snapshot_note(snapshot, "%s", note);
}
