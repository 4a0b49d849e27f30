/* Reads source lines, and classifies code as the user's, a library's or a runtime's. */
#pragma once

#include "model/stack.h"
#include "target/root_filesystem.h"

/*
 * Reads one line, trimmed and limited in length. The caller frees it. Returns NULL unless the
 * target's user has permission to read the file.
 */
char *source_read_line(struct root *root, const char *path, u32 line);
/* Like source_read_line(), for text that is already in memory. */
char *source_line_of(const char *whole, u32 line);

enum frame_origin source_origin_of_python(const char *file);
/* `file` is the frame's source file, or NULL. */
enum frame_origin source_origin_of_native(const char *module_path, const char *file);
/* Whether a symbol, still mangled, belongs to a language runtime or to an allocator. */
bool source_is_runtime_symbol(const char *name);
