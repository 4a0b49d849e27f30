/* Telling what a new mapping is for, by how it was asked for and by whom. */
#pragma once

#include "model/fact.h"

/* `stack` may be NULL. */
enum memory_kind memory_kind_of_call(const struct mapping_event *event, const struct stack *stack);
