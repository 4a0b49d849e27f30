/*
 * Writes a finding's advice. The cause decides it; a library on the stack only makes it more
 * specific.
 */
#pragma once

#include "diagnose/causes.h"

void write_advice(GString *out, const struct cause *cause);
/* Whether a stack, which may be NULL, is a pool of CuPy's asking the driver for memory. */
bool stack_fills_cupy_pool(const struct stack *stack);
