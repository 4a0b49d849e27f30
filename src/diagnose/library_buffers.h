/* Libraries' buffers and caches that have a fixed size, which a census cannot read. */
#pragma once

#include "diagnose/causes.h"

struct library_buffer {
	/* It is recognised by a pattern for its holder's name, or else by a mark in its stack. */
	const char *holder_pattern, *marks[3];
	const char *evidence, *advice;
};

/* Returns the buffer that the cause's growth fills, or NULL. */
const struct library_buffer *library_buffer_of(const struct cause *cause);
/* Returns the buffer that a stack's allocations may fill, if nothing else keeps them; or NULL. */
const struct library_buffer *library_buffer_in(const struct stack *stack);
