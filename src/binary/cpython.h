/* Recognising CPython in a binary, and learning how its structures are laid out. */
#pragma once

#include "binary/elf_file.h"
#include "bpf/python_abi.h"

struct cpython {
	char version[16]; /* "3.11", or "unknown" */
	bool supported;   /* else only `version` is set */
};

/* NULL if the file does not hold the interpreter itself. A miss is cheap. */
struct cpython *cpython_open(struct elf_file *elf);
void cpython_close(struct cpython *python);

/* For a process that has loaded a supported interpreter at its linked addresses plus `bias`. */
void cpython_describe(const struct cpython *python, u64 bias, struct python_process *out);
/* Whether an offset in the file is within the function that runs bytecode. */
bool cpython_is_eval(const struct cpython *python, u64 file_offset);
