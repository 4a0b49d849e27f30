/* Unwinds one x86-64 frame. Only bpf/native_unwind.h includes this file. */
#pragma once

/* Offsets in ucontext_t. */
enum {
	SIGNAL_BP = 120,
	SIGNAL_BX = 128,
	SIGNAL_SP = 160,
	SIGNAL_IP = 168
};

/*
 * Assembly code, as in OpenBLAS, often has no unwind data and no frame. Its return address is then
 * at the top of the stack.
 */
static __always_inline enum step leave_leaf(struct native_cursor *cursor)
{
	cursor->pc = read_word(cursor, cursor->sp) - 1;
	cursor->sp += 8;
	return search_rule(cursor) > 0 ? STEP_MORE : STEP_FAILED;
}

static __always_inline enum step leave_frame(struct native_cursor *cursor,
					     const struct unwind_rule *rule, __u64 cfa, __u64 bp)
{
	__u64 return_address = cfa > cursor->sp ? read_return_address(cursor, cfa - 8) : 0;

	if (return_address < SMALL_PAGE_BYTES)
		return STEP_FAILED;
	restore_register(&cursor->bp, rule->bp_saved, rule->bp_offset, cfa, bp);
	restore_register(&cursor->bx, rule->bx_saved, rule->bx_offset, cfa, bp);
	cursor->pc = return_address - 1;
	cursor->sp = cfa;
	return STEP_MORE;
}

/* Unwinds one frame by any kind of rule. native_step() handles the common kinds inline. */
GLOBAL_FUNCTION int follow_rule(struct native_cursor *cursor, __u32 number)
{
	if (!cursor)
		return STEP_FAILED;
	const struct unwind_rule *rule = &rules[number % MAX_RULES];
	__u64 cfa, bp = 0;

	switch (rule->kind) {
	case UNWIND_SP:
		cfa = cursor->sp + rule->cfa_offset;
		break;
	case UNWIND_BP:
		bp = load_register(cursor, &cursor->bp);
		cfa = bp + rule->cfa_offset;
		break;
	case UNWIND_BX:
		cfa = load_register(cursor, &cursor->bx) + rule->cfa_offset;
		break;
	case UNWIND_DEREF_SP:
		cfa = read_word(cursor, cursor->sp + rule->cfa_offset) + rule->cfa_addend;
		break;
	case UNWIND_DEREF_BP:
		bp = load_register(cursor, &cursor->bp);
		cfa = read_word(cursor, bp + rule->cfa_offset) + rule->cfa_addend;
		break;
	case UNWIND_PLT:
		cfa = cursor->sp + ((int)(cursor->pc & 15) >= rule->cfa_offset ? 16 : 8);
		break;
	case UNWIND_SIGNAL:
		return leave_signal_frame(cursor, SIGNAL_BP, SIGNAL_BX, SIGNAL_SP, SIGNAL_IP);
	case UNWIND_END:
		return STEP_END;
	default:
		if (is_program_start(cursor))
			return STEP_END;
		bp = load_register(cursor, &cursor->bp);
		if (bp - cursor->sp > MAX_GUESSED_FRAME_BYTES || bp & 7)
			return leave_leaf(cursor);
		cursor->bp.saved_at = bp;
		cfa = bp + 16;
	}
	if (rule->bp_saved == SAVED_AT_BP || rule->bx_saved == SAVED_AT_BP)
		bp = load_register(cursor, &cursor->bp);
	return leave_frame(cursor, rule, cfa, bp);
}

/*
 * Stores the current frame in `frame`, and moves the cursor to its caller. The common rules are
 * handled without a function call, because the kernel's speculation mitigations make every return a
 * mispredicted branch.
 */
static __always_inline enum step native_step(struct native_cursor *cursor,
					     struct native_frame *frame)
{
	__u32 number = find_rule(cursor);
	const struct unwind_rule *rule = &rules[number % MAX_RULES];

	frame->pc = cursor->pc;
	frame->sp = cursor->sp;
	if (rule->kind == UNWIND_END)
		return STEP_END;
	if (rule->bp_saved == SAVED_AT_BP || rule->bx_saved == SAVED_AT_BP ||
	    (rule->kind != UNWIND_SP && rule->kind != UNWIND_BP))
		return follow_rule(cursor, number);
	__u64 base = rule->kind == UNWIND_SP ? cursor->sp : load_register(cursor, &cursor->bp);

	return leave_frame(cursor, rule, base + rule->cfa_offset, 0);
}
