/* Turns the state of a call frame program into an unwind rule for x86-64. */
#include "binary/eh_state.h"

#include <dwarf.h>
#include <sys/ucontext.h>

enum {
	DWARF_BX = 3,
	DWARF_BP = 6,
	DWARF_SP = 7
};

/* rsp + 8 + ((rip & 15) >= N) * 8, which linkers write for the lazy PLT. */
static bool match_plt(struct reader block, struct unwind_rule *out)
{
	static const u8 head[] = {DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and};
	static const u8 tail[] = {DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus};

	if (reader_left(&block) != sizeof(head) + 1 + sizeof(tail) ||
	    memcmp(block.at, head, sizeof(head)) != 0 ||
	    memcmp(block.end - sizeof(tail), tail, sizeof(tail)) != 0)
		return false;

	u8 literal = block.at[sizeof(head)];

	if (literal < DW_OP_lit0 || literal > DW_OP_lit15)
		return false;
	*out = (struct unwind_rule){.kind = UNWIND_PLT, .cfa_offset = literal - DW_OP_lit0};
	return true;
}

/*
 * Matches the PLT's expression, or *(rsp or rbp + N) + M, which realigned frames, hand-written code
 * and signal frames use.
 */
struct unwind_rule eh_cfa_expression(struct reader block, bool is_signal_frame)
{
	struct unwind_rule rule = {0};

	if (match_plt(block, &rule))
		return rule;

	u8 base = reader_uint(&block, 1);
	s64 offset = reader_sleb128(&block), addend = 0;
	bool matches = reader_uint(&block, 1) == DW_OP_deref;

	if (reader_left(&block)) {
		matches &= reader_uint(&block, 1) == DW_OP_plus_uconst;
		addend = reader_uleb128(&block);
	}
	if (!matches || block.failed || reader_left(&block) || !fits_int(offset) ||
	    !fits_short(addend) || (base != DW_OP_breg7 && base != DW_OP_breg6))
		return rule;
	if (is_signal_frame && base == DW_OP_breg7 &&
	    offset == offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]))
		return (struct unwind_rule){.kind = UNWIND_SIGNAL};
	rule.kind = base == DW_OP_breg7 ? UNWIND_DEREF_SP : UNWIND_DEREF_BP;
	rule.cfa_offset = offset;
	rule.cfa_addend = addend;
	return rule;
}

struct saved_register eh_place_expression(struct reader block)
{
	bool matches = reader_uint(&block, 1) == DW_OP_breg6;
	s64 offset = reader_sleb128(&block);

	matches &= !block.failed && !reader_left(&block);
	return (struct saved_register){matches ? PLACE_AT_BP : PLACE_OTHER, offset};
}

static u8 kind_of_register(u64 number)
{
	return number == DWARF_SP   ? UNWIND_SP
	       : number == DWARF_BP ? UNWIND_BP
	       : number == DWARF_BX ? UNWIND_BX
				    : UNWIND_NONE;
}

struct unwind_rule eh_rule_of(const struct frame_state *state)
{
	const struct saved_register *return_address = &state->places[SLOT_RETURN];
	struct unwind_rule rule = {0};

	if (return_address->kind == PLACE_UNDEFINED)
		return (struct unwind_rule){.kind = UNWIND_END};
	if (state->cfa_is_expression) {
		rule = state->expression;
	} else if (fits_int(state->cfa_offset)) {
		rule.kind = kind_of_register(state->cfa_register);
		rule.cfa_offset = state->cfa_offset;
	}
	if (rule.kind == UNWIND_SIGNAL)
		return rule;
	if (rule.kind == UNWIND_NONE || return_address->kind != PLACE_AT_CFA ||
	    return_address->offset != -8)
		return (struct unwind_rule){0};
	rule.bp_saved = saved_of(&state->places[SLOT_BP], &rule.bp_offset);
	rule.bx_saved = saved_of(&state->places[SLOT_BX], &rule.bx_offset);
	return rule;
}

u32 eh_slot_of(u64 dwarf_register)
{
	return dwarf_register == DWARF_BP   ? SLOT_BP
	       : dwarf_register == DWARF_BX ? SLOT_BX
					    : SLOT_IGNORED;
}
