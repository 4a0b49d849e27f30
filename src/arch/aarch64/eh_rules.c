/* Turns the state of a call frame program into an unwind rule for arm64. */
#include "binary/eh_state.h"

enum {
	DWARF_X29 = 29,
	DWARF_SP = 31
};

u32 eh_slot_of(u64 dwarf_register)
{
	return dwarf_register == DWARF_X29 ? SLOT_BP : SLOT_IGNORED;
}

/* Only frames with scalable vectors use expressions. Those are unwound by the frame pointer x29. */
struct unwind_rule eh_cfa_expression(struct reader block G_GNUC_UNUSED,
				     bool is_signal_frame G_GNUC_UNUSED)
{
	return (struct unwind_rule){0};
}

struct saved_register eh_place_expression(struct reader block G_GNUC_UNUSED)
{
	return (struct saved_register){PLACE_OTHER, 0};
}

struct unwind_rule eh_rule_of(const struct frame_state *state)
{
	struct unwind_rule rule = {.kind = state->cfa_register == DWARF_SP ? UNWIND_SP : UNWIND_BP,
				   .cfa_offset = state->cfa_offset};

	if (state->places[SLOT_RETURN].kind == PLACE_UNDEFINED)
		return (struct unwind_rule){.kind = UNWIND_END};
	rule.bp_saved = saved_of(&state->places[SLOT_BP], &rule.bp_offset);
	rule.bx_saved = saved_of(&state->places[SLOT_RETURN], &rule.bx_offset);
	if (state->cfa_is_expression || !fits_int(state->cfa_offset) ||
	    rule.bx_saved == SAVED_LOST ||
	    (state->cfa_register != DWARF_SP && state->cfa_register != DWARF_X29))
		return (struct unwind_rule){0};
	return rule;
}
