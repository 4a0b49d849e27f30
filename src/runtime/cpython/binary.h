/* Recognising CPython in a binary, and learning how its structures are laid out. */
#pragma once

#include "binary/elf_file.h"
#include "runtime/cpython/layout.h"

#define MAX_EVAL_PARTS 8

struct cpython {
	/* For example "3.11", "3.13t" (free-threaded), "3.11d" (debug build) or "unknown". */
	char version[16];
	bool supported; /* if false, only `version` is valid */
	struct cpython_layout layout;
	u64 runtime_address, code_type_address; /* link-time addresses */
	u32 eval_part_count;
	struct {
		u64 file_offset, size_bytes;
	} eval_parts[MAX_EVAL_PARTS];
};

/* Returns NULL, at little cost, if the file does not contain the interpreter itself. */
struct cpython *cpython_open(struct elf_file *elf);
void cpython_close(struct cpython *python);

/*
 * Fills `out` for a process that has loaded the interpreter at its link-time addresses plus `bias`.
 * `out` is all zeros if the interpreter is not supported.
 */
void cpython_describe(const struct cpython *python, u64 bias, struct python_process *out);
/* Whether an offset in the file is within the function that runs bytecode. */
bool cpython_is_eval(const struct cpython *python, u64 file_offset);
