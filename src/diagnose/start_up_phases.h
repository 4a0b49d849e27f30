/*
 * Tells from a stack whether the process is importing, loading or compiling, which explains its
 * memory.
 */
#pragma once

#include "model/stack.h"

/* If a stack matches several phases, the one that is listed first counts. */
enum phase {
	PHASE_IMPORTING,
	PHASE_LOADING,
	PHASE_FIRST_COMPILING, /* in a compiler that stops recompiling after a few tries */
	PHASE_COMPILING,
	PHASE_NONE,
};

/*
 * Returns the stack's phase. Only the frames called from the user's own line count, since a whole
 * job may run under an import. `stack` may be NULL. If `telling` is not NULL, it is set to the
 * outermost frame of that phase.
 */
enum phase stack_phase(const struct stack *stack, const struct frame **telling);

/* Whether the importer itself is at work, and not the code of a module that it runs. */
bool stack_is_in_importer(const struct stack *stack);

static inline bool phase_is_start_up(enum phase phase)
{
	return phase < PHASE_COMPILING;
}

static inline bool phase_compiles(enum phase phase)
{
	return phase == PHASE_FIRST_COMPILING || phase == PHASE_COMPILING;
}
