/* Telling what a range of memory is for. */
#pragma once

#include "bpf/abi.h"
#include "target/proc.h"

/* For a new mapping, by how it was asked for and by whom. */
enum memory_kind memory_kind_of_call(const struct mapping_event *event, const struct stack *stack);
/* For one whose call we did not see. */
enum memory_kind memory_kind_of_mapping(pid_t pid, const struct proc_mapping *mapping,
					bool unknown_is_heap);
