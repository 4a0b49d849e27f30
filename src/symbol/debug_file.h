/* Finding a binary's debug information within the target's root, and handing it to libdw. */
#pragma once

#include <elfutils/libdw.h>

#include "binary/elf_file.h"
#include "target/root_filesystem.h"

struct debug_file;

/*
 * Never returns NULL, and reads only headers. `elf`, `path` and `root` must outlive the result.
 * `root` may be NULL.
 */
struct debug_file *debug_file_open(struct elf_file *elf, const char *path, struct root *root);
void debug_file_close(struct debug_file *debug);

/* The separate debug file, or NULL. */
struct elf_file *debug_file_separate(const struct debug_file *debug);
/* Loads the DWARF, which lives until `debug` closes; or gives NULL. Call it once. */
Dwarf *debug_file_load(struct debug_file *debug, bool *is_too_large);
