/* Recognising CPython in a binary, and learning how its structures are laid out. */
#pragma once

#include "binary/elf_file.h"
#include "runtime/cpython/layout.h"

#define MAX_EVAL_PARTS 8

struct cpython {
	char version[16]; /* "3.11"; "3.13t" if free-threaded, "3.11d" for debugging; or "unknown"
			   */
	bool supported;   /* else only `version` is set */
	struct cpython_layout layout;
	u64 runtime_address, code_type_address; /* as linked */
	u32 eval_part_count;
	struct {
		u64 file_offset, size_bytes;
	} eval_parts[MAX_EVAL_PARTS];
};

/* NULL if the file does not hold the interpreter itself. A miss is cheap. */
struct cpython *cpython_open(struct elf_file *elf);
void cpython_close(struct cpython *python);

/* For a process that has loaded a supported interpreter at its linked addresses plus `bias`. */
void cpython_describe(const struct cpython *python, u64 bias, struct python_process *out);
/* Whether an offset in the file is within the function that runs bytecode. */
bool cpython_is_eval(const struct cpython *python, u64 file_offset);
