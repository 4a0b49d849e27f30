/*
 * The output format of bcc's memleak, for scripts that parse it. It shows one layer, normally the
 * heap, with the largest stack last.
 */
#include "base/text.h"
#include "output/output.h"

static void write_frame(GString *out, const struct frame *frame)
{
	g_string_append(out, "\t\t");
	text_append_printable(out, frame->function ?: "[unknown]");
	g_string_append(out, " [");
	text_append_printable(out, (frame->kind == FRAME_PYTHON ? frame->file : frame->module)
					   ?: "unknown");
	if (frame->kind == FRAME_PYTHON)
		g_string_append_printf(out, ":%u", frame->line);
	g_string_append(out, "]\n");
}

void output_bcc(GString *out, const GPtrArray *series, const struct view_options *options)
{
	const struct snapshot *snapshot = series_latest(series);
	g_autoptr(GDateTime) time = g_date_time_new_from_unix_local(snapshot->unix_time_ms / 1000);
	g_autofree char *clock = time ? g_date_time_format(time, "%T") : NULL;
	struct view_options heap = *options;

	heap.layers = LAYER_BIT(options->layers & LAYER_BIT(LAYER_HEAP)
					? LAYER_HEAP
					: g_bit_nth_lsf(options->layers, -1));
	heap.by = BY_STACK;
	g_autoptr(GArray) groups = view_groups(snapshot, &heap);
	g_autoptr(GArray) blocks = options->show_allocs ? view_blocks(snapshot, groups, BY_STACK)
							: array_new(struct block);

	g_string_append_printf(out, "[%s] Top %u stacks with outstanding allocations:\n",
			       clock ?: "00:00:00", options->top ?: groups->len);
	array_for_each(const struct block, block, blocks)
		g_string_append_printf(out, "\taddr = %" PRIx64 " size = %" PRId64 "\n",
				       block->address, block->size_bytes);
	for (u32 i = groups->len; i-- > 0;) {
		const struct row *row = &g_array_index(groups, struct view_group, i).row;

		g_string_append_printf(
			out, "\t%" PRId64 " bytes in %" PRId64 " allocations from stack\n",
			row->bytes, row->count);
		for (u32 depth = 0; depth < row->stack->depth; depth++)
			write_frame(out, row->stack->frames[depth]);
		if (row->estimated || row->windowed)
			g_string_append(out, "\t\t[estimated] [memleak-gpu]\n");
	}
	if (snapshot->accuracy.lost_events)
		g_string_append_printf(out, "WARNING: %" PRIu64 " events were lost\n",
				       snapshot->accuracy.lost_events);
}
