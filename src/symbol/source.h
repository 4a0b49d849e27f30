/* Source text, and whose code it is. */
#pragma once

#include "model/stack.h"
#include "target/root.h"

/* One line, trimmed and bounded, to be freed. NULL unless the target's user could read it. */
char *source_read_line(struct root *root, const char *path, u32 line);
/* The same, of a text that is at hand. */
char *source_line_of(const char *whole, u32 line);

enum frame_origin source_origin_of_python(const char *file);
/* `file` is the frame's source file, or NULL. */
enum frame_origin source_origin_of_native(const char *module_path, const char *file);
/* Whether a symbol, as the file spells it, is one of a language's runtime or of an allocator. */
bool source_is_runtime_symbol(const char *name);
