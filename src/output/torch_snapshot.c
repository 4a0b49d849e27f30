/*
 * Writes one process's GPU memory in the format of torch.cuda.memory._dump_snapshot(), without the
 * allocation history.
 */
#include "base/hash_table.h"
#include "model/device.h"
#include "output/export.h"
#include "output/output.h"
#include "output/pickle.h"

#define SMALL_SEGMENT_BYTES ((s64)(2 * MIB))
#define MOST_DEVICES 256

struct tensor_stack {
	u64 address;
	const struct stack *stack;
};

static void put_integer(GString *out, const char *key, s64 value)
{
	pickle_text(out, key);
	pickle_integer(out, value);
}

static void put_text(GString *out, const char *key, const char *value)
{
	pickle_text(out, key);
	pickle_text(out, value);
}

static void open_list(GString *out, const char *key)
{
	pickle_text(out, key);
	pickle_open_list(out);
}

static void put_frames(GString *out, const struct stack *stack)
{
	open_list(out, "frames");
	for (u32 i = 0; stack && i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];

		if (frame->kind != FRAME_PYTHON && frame != stack->lead)
			continue;
		pickle_open_dict(out);
		put_text(out, "name", frame->function ?: "??");
		put_text(out, "filename", frame->file ?: frame->module ?: "??");
		put_integer(out, "line", frame->line);
		pickle_close_dict(out);
	}
	pickle_close_list(out);
}

static void write_block(GString *out, const struct segment_block *block, const struct table *stacks)
{
	const struct tensor_stack *known =
		block->allocated && block->address ? table_find(stacks, block->address) : NULL;

	pickle_open_dict(out);
	put_integer(out, "address", (s64)block->address);
	put_integer(out, "size", block->size_bytes);
	put_integer(out, "requested_size", block->size_bytes);
	put_text(out, "state",
		 block->allocated ? "active_allocated"
		 : block->active  ? "active_pending_free"
				  : "inactive");
	put_frames(out, known ? known->stack : NULL);
	pickle_close_dict(out);
}

/*
 * The format needs a device index. If the GPU's number on the machine is unknown, the process's
 * CUDA ordinal is used, as in PyTorch's own snapshots.
 */
static s32 index_of(const struct gpu_segment *segment)
{
	return CLAMP(MAX(segment->device, device_ordinal(segment->device)), 0, MOST_DEVICES - 1);
}

static void write_segment(GString *out, const struct gpu_segment *segment,
			  const struct segment_block *blocks, u32 count, const struct table *stacks)
{
	pickle_open_dict(out);
	put_integer(out, "device", index_of(segment));
	put_integer(out, "address", (s64)segment->address);
	put_integer(out, "total_size", segment->size_bytes);
	put_integer(out, "allocated_size", segment->allocated_bytes);
	put_integer(out, "active_size", segment->active_bytes);
	put_integer(out, "requested_size", segment->active_bytes);
	put_integer(out, "stream", 0);
	put_text(out, "segment_type",
		 segment->size_bytes <= SMALL_SEGMENT_BYTES ? "small" : "large");
	put_integer(out, "segment_pool_id", 0);
	pickle_integer(out, segment->private_pool);
	pickle_pair(out);
	pickle_text(out, "is_expandable");
	pickle_flag(out, segment->expandable);
	put_frames(out, NULL);
	open_list(out, "blocks");
	for (u32 i = 0; i < count; i++)
		write_block(out, &blocks[i], stacks);
	pickle_close_list(out);
	pickle_close_dict(out);
}

static struct table stacks_of_tensors(const struct snapshot *snapshot, pid_t pid)
{
	struct table stacks = TABLE_OF(struct tensor_stack);

	array_for_each(const struct block, block, snapshot->blocks) {
		const struct row *row = &g_array_index(snapshot->rows, struct row, block->row);

		/*
		 * Skip blocks seen only during brief, intermittent tracing: they may have been
		 * freed since, and their address reused.
		 */
		if (row->pid == pid && row->layer == LAYER_TENSOR && !row->windowed &&
		    block->address)
			((struct tensor_stack *)table_put(&stacks, block->address, NULL))->stack =
				row->stack;
	}
	return stacks;
}

void output_torch_snapshot(GString *out, const GPtrArray *series,
			   G_GNUC_UNUSED const struct view_options *options)
{
	const struct snapshot *snapshot = series_latest(series);
	pid_t pid = export_segments_pid(snapshot);
	struct table stacks = stacks_of_tensors(snapshot, pid);
	s32 last_device = 0;
	u32 next = 0;

	pickle_begin(out);
	pickle_open_dict(out);
	open_list(out, "segments");
	array_for_each(const struct gpu_segment, segment, snapshot->gpu_segments) {
		u32 count;
		const struct segment_block *blocks =
			export_blocks_of(snapshot, segment, &next, &count);

		if (segment->pid != pid || !count)
			continue;
		write_segment(out, segment, blocks, count, &stacks);
		last_device = MAX(index_of(segment), last_device);
	}
	pickle_close_list(out);
	open_list(out, "device_traces");
	for (s32 device = 0; device <= last_device; device++) {
		pickle_open_list(out);
		pickle_close_list(out);
	}
	pickle_close_list(out);
	pickle_close_dict(out);
	pickle_end(out);
	table_clear(&stacks);
}
