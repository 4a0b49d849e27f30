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
 * Returns whether the stack is importing, loading or compiling. Only the frames called from the
 * user's own line count, since a whole job may run under an import. `stack` may be NULL. If
 * `telling` is not NULL, it is set to the outermost frame that shows the returned phase.
 */
enum phase stack_phase(const struct stack *stack, const struct frame **telling);

/*
 * Whether the stack is in Python's importer itself, and not in the code of a module being imported.
 */
bool stack_is_in_importer(const struct stack *stack);

static inline bool phase_is_start_up(enum phase phase)
{
	return phase < PHASE_COMPILING;
}

static inline bool phase_compiles(enum phase phase)
{
	return phase == PHASE_FIRST_COMPILING || phase == PHASE_COMPILING;
}
