/* Finds the kind of memory that a mapping call creates, from its arguments and its stack. */
#pragma once

#include "model/observation.h"

/* `stack` may be NULL. */
enum memory_kind memory_kind_of_call(const struct mapping_event *event, const struct stack *stack);
