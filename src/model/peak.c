/* Finds and copies the peaks of a snapshot. */
#include "model/field_tables.h"

/*
 * Copies an array of structs that each start with the index of their peak, and adjusts that index.
 */
static void copy_items(const GArray *from, GArray *to, const struct shape *shape, u32 first_peak,
		       struct snapshot *owner)
{
	u32 first = to->len;

	g_array_append_vals(to, from->data, from->len);
	for (u32 i = first; i < to->len; i++) {
		void *item = to->data + i * shape->size;

		*(u32 *)item += first_peak;
		shape_copy_strings(shape, item, owner);
	}
}

u32 peaks_copy(const struct snapshot *from, struct snapshot *to)
{
	u32 first = to->peaks->len;

	g_array_append_vals(to->peaks, from->peaks->data, from->peaks->len);
	copy_items(from->peak_parts, to->peak_parts, &peak_part_shape, first, to);
	copy_items(from->remedies, to->remedies, &remedy_shape, first, to);
	copy_items(from->peak_moments, to->peak_moments, &peak_moment_shape, first, to);
	return first;
}

void peaks_drop(struct snapshot *snapshot)
{
	g_array_set_size(snapshot->peaks, 0);
	g_array_set_size(snapshot->peak_parts, 0);
	g_array_set_size(snapshot->remedies, 0);
	g_array_set_size(snapshot->peak_moments, 0);
}

const struct peak *peaks_find(const struct snapshot *snapshot, pid_t pid, s32 device,
			      bool is_failure)
{
	array_for_each(const struct peak, peak, snapshot->peaks)
		if (peak->pid == pid && peak->device == device && peak->is_failure == is_failure &&
		    !peak->on_host)
			return peak;
	return NULL;
}

const struct peak *peak_of_finding(const struct snapshot *snapshot, const struct finding *finding)
{
	if (finding->kind != FINDING_GPU_OOM && finding->kind != FINDING_NEAR_LIMIT)
		return NULL;
	return peaks_find(snapshot, finding->pid, finding->device,
			  finding->kind == FINDING_GPU_OOM);
}

u32 peak_index(const struct snapshot *snapshot, const struct peak *peak)
{
	return peak - &g_array_index(snapshot->peaks, struct peak, 0);
}

s64 roles_sum(const s64 role_bytes[TENSOR_ROLE_COUNT])
{
	s64 bytes = 0;

	for (int role = 0; role < TENSOR_ROLE_COUNT; role++)
		bytes += role_bytes[role];
	return bytes;
}

static bool is_model_code(const struct frame *frame)
{
	return frame->kind == FRAME_PYTHON && frame->file &&
	       (frame->origin == ORIGIN_USER || !strstr(frame->file, "/torch/"));
}

const struct frame *model_line(const struct stack *stack)
{
	for (u32 i = 0; stack && i < stack->depth; i++)
		if (is_model_code(stack->frames[i]))
			return stack->frames[i];
	return stack ? stack->lead : NULL;
}

/*
 * A remedy's stack is that of the tensor that it shrinks most. Some remedies instead change a
 * module call further out in that stack: the call of a repeated block, or of the whole model.
 */
const struct frame *remedy_line(const struct remedy *remedy)
{
	const struct stack *stack = remedy->stack;
	const struct frame *line = model_line(stack);
	bool is_outside = false;

	if (remedy->name != REMEDY_NO_GRAD && remedy->name != REMEDY_RELEASE &&
	    remedy->name != REMEDY_CHECKPOINTING)
		return line;
	for (u32 i = 0, calls = 0; stack && i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];

		if (frame->function && g_str_has_suffix(frame->function, "_wrapped_call_impl")) {
			calls++;
			is_outside = !remedy->call_depth || calls == remedy->call_depth;
		} else if (is_outside && is_model_code(frame)) {
			line = frame;
			is_outside = false;
		}
	}
	return line;
}
