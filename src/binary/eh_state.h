/* The state of a call frame program, and how each architecture turns it into an unwind rule. */
#pragma once

#include "binary/eh_frame.h"

enum place_kind {
	PLACE_SAME,
	PLACE_UNDEFINED,
	PLACE_AT_CFA,
	PLACE_AT_BP,
	PLACE_OTHER,
};

struct saved_register {
	enum place_kind kind;
	s64 offset;
};

enum {
	SLOT_BP,
	SLOT_BX,
	SLOT_RETURN,
	SLOT_IGNORED,
	SLOT_COUNT
};

struct frame_state {
	u64 cfa_register;
	s64 cfa_offset;
	bool cfa_is_expression;
	struct unwind_rule expression; /* its kind and CFA fields only */
	struct saved_register places[SLOT_COUNT];
};

static inline bool fits_short(s64 value)
{
	return value == (short)value;
}

static inline bool fits_int(s64 value)
{
	return value == (int)value;
}

static inline u8 saved_of(const struct saved_register *place, short *offset)
{
	if (place->kind == PLACE_SAME)
		return SAVED_UNCHANGED;
	if ((place->kind != PLACE_AT_CFA && place->kind != PLACE_AT_BP) ||
	    !fits_short(place->offset))
		return SAVED_LOST;
	*offset = place->offset;
	return place->kind == PLACE_AT_CFA ? SAVED_AT_CFA : SAVED_AT_BP;
}

/* Each architecture defines the four functions below, in src/arch/. */
u32 eh_slot_of(u64 dwarf_register);
/* UNWIND_NONE for an expression that the unwinder cannot follow. */
struct unwind_rule eh_cfa_expression(struct reader block, bool is_signal_frame);
struct saved_register eh_place_expression(struct reader block);
struct unwind_rule eh_rule_of(const struct frame_state *state);
