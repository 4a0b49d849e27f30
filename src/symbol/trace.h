/* A stack as it was captured. Native frames are symbolised only when somebody asks. */
#pragma once

#include "model/stack.h"

struct trace;

const struct stack *trace_stack(struct trace *trace);
/* Whether a native frame lies in a binary whose file name starts with `prefix`. Cheap. */
bool trace_passes_through(const struct trace *trace, const char *prefix);
