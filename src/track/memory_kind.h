/* Telling what a range of memory is for. */
#pragma once

#include "base/remote.h"
#include "bpf/abi.h"
#include "target/proc.h"

/* For a new mapping, by how it was asked for and by whom. */
enum memory_kind memory_kind_of_call(const struct mapping_event *event, const struct stack *stack);

struct kind_hints {
	pid_t pid;
	const struct remote *memory;
	bool has_python;
	bool unknown_is_heap; /* the allocator's memory cannot be told from other anonymous memory
			       */
	const struct proc_mapping *before; /* the mapping below the one in question, if any */
};

/*
 * For a part of a mapping whose call we did not see. The kernel merges neighbours, so the answer
 * may hold for only the first of it: then `end` is lowered.
 */
enum memory_kind memory_kind_of_range(const struct kind_hints *hints,
				      const struct proc_mapping *mapping, u64 start, u64 *end);
