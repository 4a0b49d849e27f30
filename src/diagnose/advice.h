/* The next step, from general rules on what a stack passes through. */
#pragma once

#include "diagnose/causes.h"

/* A static string. */
const char *advice_for(const struct cause *cause);

/* Whether a stack is a framework's caching allocator asking the driver for a segment. */
bool stack_fills_gpu_cache(const struct stack *stack);
