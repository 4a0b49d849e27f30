/* The next step, from general rules on what a stack passes through. */
#pragma once

#include "diagnose/causes.h"

/* A static string. */
const char *advice_for(const struct cause *cause);

/* Whether a stack is a framework's caching allocator asking the driver for a segment. */
bool stack_fills_gpu_cache(const struct stack *stack);
bool stack_is_in_pytorch(const struct stack *stack);
/* Whether the framework on that device is TensorFlow or JAX. */
bool is_bfc_account(const struct gpu_account *account);
