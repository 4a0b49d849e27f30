/*
 * Unwinds one arm64 frame. Only bpf/native_unwind.h includes this file. The cursor's `bp` is the
 * frame pointer x29, and its `bx` the link register x30, which has the return address.
 */
#pragma once

/* The code to which a signal handler returns: `mov x8, #SYS_rt_sigreturn` and `svc #0`. */
#define SIGRETURN_CODE 0xd4000001d2801168ULL

/* Offsets in the kernel's struct rt_sigframe. */
enum {
	SIGNAL_X29 = 544,
	SIGNAL_X30 = 552,
	SIGNAL_SP = 560,
	SIGNAL_PC = 568
};

/* Pointer authentication keeps a signature in the bits above the address, which this drops. */
static __always_inline enum step go_to_caller(struct native_cursor *cursor)
{
	__u64 address = cursor->bx.saved_at ? read_return_address(cursor, cursor->bx.saved_at)
					    : cursor->bx.value;

	/* The call has overwritten the caller's x30. */
	cursor->bx = (struct lazy_register){0};
	cursor->pc = address % USER_ADDRESS_END - 1;
	return address < SMALL_PAGE_BYTES ? STEP_FAILED : STEP_MORE;
}

/*
 * Unwinds by the link register x30, and returns whether that leads to code with unwind data. This
 * works in a leaf function, such as OpenBLAS's assembly.
 */
static __always_inline bool leave_leaf(struct native_cursor *cursor)
{
	return go_to_caller(cursor) == STEP_MORE && search_rule(cursor) > 0;
}

/* Unwinds a frame that has no unwind data, by its frame record {x29, x30}. */
GLOBAL_FUNCTION int guess_caller(struct native_cursor *cursor)
{
	if (!cursor)
		return STEP_FAILED;
	if (read_word(cursor, cursor->pc + 1) == SIGRETURN_CODE)
		return leave_signal_frame(cursor, SIGNAL_X29, SIGNAL_X30, SIGNAL_SP, SIGNAL_PC);
	if (is_program_start(cursor))
		return STEP_END;
	cursor->is_sp_guessed = true;
	if (leave_leaf(cursor))
		return STEP_MORE;
	__u64 record = load_register(cursor, &cursor->bp);

	/* The outermost frame has x29 cleared. */
	if (record - cursor->sp > MAX_GUESSED_FRAME_BYTES || record & 7)
		return record ? STEP_FAILED : STEP_END;
	cursor->bp.saved_at = record;
	cursor->bx.saved_at = record + 8;
	cursor->sp = record + 16;
	return go_to_caller(cursor);
}

/* Stores the current frame in `frame`, and moves the cursor to its caller. */
static __always_inline enum step native_step(struct native_cursor *cursor,
					     struct native_frame *frame)
{
	const struct unwind_rule *rule = &rules[find_rule(cursor) % MAX_RULES];
	__u64 cfa;

	frame->pc = cursor->pc;
	frame->sp = cursor->sp;
	if (rule->kind == UNWIND_END)
		return STEP_END;
	if (rule->kind == UNWIND_BP)
		cfa = load_register(cursor, &cursor->bp) + rule->cfa_offset;
	else if (rule->kind != UNWIND_SP)
		return guess_caller(cursor);
	else if (cursor->is_sp_guessed && rule->bp_saved == SAVED_AT_CFA)
		/* x29 points to the place where this function saved its caller's x29. */
		cfa = load_register(cursor, &cursor->bp) - rule->bp_offset;
	else
		cfa = cursor->sp + rule->cfa_offset;
	if (cfa < cursor->sp)
		return STEP_FAILED;
	restore_register(&cursor->bp, rule->bp_saved, rule->bp_offset, cfa, 0);
	restore_register(&cursor->bx, rule->bx_saved, rule->bx_offset, cfa, 0);
	cursor->sp = cfa;
	cursor->is_sp_guessed = false;
	return go_to_caller(cursor);
}
