/* Telling what a range of memory is for, when we did not see the call that made it. */
#pragma once

#include "base/remote_memory.h"
#include "target/proc.h"

struct kind_hints {
	pid_t pid;
	const struct remote *memory;
	bool has_python;
	bool unknown_is_heap;              /* count unrecognised anonymous memory as heap */
	const struct proc_mapping *before; /* the preceding mapping by address; or NULL */
	bool python_has_mimalloc;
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

/*
 * Tells whether a mapping is a stack or a binary's globals. The kernel merges adjacent anonymous
 * mappings, so a part of it may have another use.
 */
enum mapping_use mapping_use_of(const struct remote *memory, const struct proc_mapping *mapping,
				const struct proc_mapping *before);
