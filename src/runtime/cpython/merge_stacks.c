/*
 * Merges a Python stack into a native stack. Each call of the eval loop runs some Python frames,
 * which are placed just inside that call's native frame.
 */
#include "runtime/cpython/resolve_frames.h"

/* No build's eval loop has a larger native frame. */
#define MAX_EVAL_FRAME_BYTES (16 * KIB)

static u32 next_eval(const struct native_place *natives, u32 count, u32 from)
{
	while (from < count && !natives[from].is_eval)
		from++;
	return from;
}

static u32 next_holding(const struct native_place *natives, u32 count, u32 from, u64 address)
{
	for (; from < count; from++) {
		bool is_last = from + 1 == count;

		if (address < natives[from].sp)
			continue;
		if (is_last ? natives[from].is_eval &&
				      address - natives[from].sp < MAX_EVAL_FRAME_BYTES
			    : address < natives[from + 1].sp)
			break;
	}
	return from;
}

/*
 * Whether the innermost call of the eval loop has no Python frame. A page fault can occur in that
 * function before it links its frame, or after it unlinks it.
 */
static bool innermost_eval_is_idle(const struct native_place *natives, u32 native_count,
				   const struct python_frame *frames, u32 frame_count)
{
	u32 evals = 0, entries = 0;

	if (!native_count || !natives[0].is_eval || frame_count == MAX_PYTHON_FRAMES)
		return false;
	for (u32 i = 0; i < native_count; i++)
		evals += natives[i].is_eval;
	for (u32 i = 0; i < frame_count; i++)
		entries += frames[i].entry != 0;
	return evals > entries;
}

void python_splice(const struct cpython *python, const struct native_place *natives,
		   u32 native_count, const struct python_frame *frames, u32 frame_count,
		   bool inferred, s32 *before)
{
	bool by_address = python->layout.stack.minor >= 12;
	u32 from = inferred ? native_count : 0, placed = 0;

	if (!inferred && !by_address)
		from = innermost_eval_is_idle(natives, native_count, frames, frame_count);
	for (u32 i = 0; i < frame_count; i++) {
		if (!frames[i].entry && i + 1 < frame_count)
			continue;
		u32 at = by_address && frames[i].entry
				 ? next_holding(natives, native_count, from, frames[i].entry)
				 : next_eval(natives, native_count, from);

		while (placed <= i)
			before[placed++] = (s32)at;
		from = MIN(at + 1, native_count);
	}
}
