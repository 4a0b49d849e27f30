/* Resolves an offset in a native binary to functions, files and lines. */
#pragma once

#include "binary/elf_file.h"
#include "model/stack.h"
#include "target/root_filesystem.h"

#define MAX_INLINE_DEPTH 16

struct native_symbols;

/*
 * Loads nothing until the first lookup. `elf` must outlive the result. `path` is the file's path
 * within `root`, where separate debug files are searched for. `root` may be NULL.
 */
struct native_symbols *native_symbols_open(struct catalog *catalog, struct elf_file *elf,
					   const char *path, struct root *root,
					   bool is_interpreter);
void native_symbols_close(struct native_symbols *symbols);

/*
 * Fills `frames` for `file_offset`, which lies inside an instruction, and returns their count, at
 * least 1. Inlined calls come first. Frames of the user's own code get their source text from the
 * root folder `reader`, unless it is NULL. Callers cache the result.
 */
u32 native_symbols_resolve(struct native_symbols *symbols, u64 file_offset, struct root *reader,
			   const struct frame *frames[MAX_INLINE_DEPTH]);
/* The result of catch_clauses_at() for that offset. The catalog owns the string. */
const char *native_symbols_caught_types(struct native_symbols *symbols, u64 file_offset);
/* False if no frame in this binary can be the user's code, so that no source text is read. */
bool native_symbols_may_have_source(const struct native_symbols *symbols);
/* Frees the loaded symbols and debug information. The next lookup loads them again. */
void native_symbols_trim(struct native_symbols *symbols);
