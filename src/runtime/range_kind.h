/* Telling what a range of memory is for, when we did not see the call that made it. */
#pragma once

#include "base/remote_memory.h"
#include "target/proc.h"

struct kind_hints {
	pid_t pid;
	const struct remote *memory;
	bool has_python;
	bool unknown_is_heap;              /* the allocator's memory looks like any other */
	const struct proc_mapping *before; /* the mapping below the one in question, if any */
};

/*
 * Classifies part of a mapping whose mmap call we did not see. The kernel merges adjacent mappings,
 * so the answer may apply only to the start of the range. In that case `end` is lowered.
 */
enum memory_kind memory_kind_of_range(const struct kind_hints *hints,
				      const struct proc_mapping *mapping, u64 start, u64 *end);

enum mapping_use {
	USE_OTHER,
	USE_STACK,
	/*
	 * A binary's global variables. The zero-initialised ones (.bss) follow in anonymous memory.
	 */
	USE_GLOBALS,
};

/* The kernel merges adjacent mappings, so anonymous memory may have other uses as well. */
enum mapping_use mapping_use_of(const struct remote *memory, const struct proc_mapping *mapping,
				const struct proc_mapping *before);
