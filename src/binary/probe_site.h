/* Where in a function to put a probe, so that it is both right and cheap. */
#pragma once

#include "binary/elf_file.h"

struct probe_site {
	u64 file_offset;
	bool emulated; /* else the kernel single-steps it, which costs several times more */
};

/*
 * Finds the first instruction that the kernel emulates and that every call reaches exactly once,
 * with its first `argument_count` integer arguments intact. With `keep_sp`, the stack pointer must
 * be intact too. If no instruction provably qualifies, it gives the function's entry.
 */
int probe_site_entry(struct elf_file *elf, const struct elf_symbol *function, u32 argument_count,
		     bool keep_sp, struct probe_site *out);

/*
 * Appends the file offset (u64) of each `ret` through which the function can return, following
 * tail jumps within the file. -ENOTSUP if a way out cannot be followed; what was found is kept.
 */
int probe_site_returns(struct elf_file *elf, const struct elf_symbol *function, GArray *offsets);

/*
 * Appends the file offset of each tail jump through a GOT entry whose target is known only at load
 * time.
 */
void probe_site_exits(struct elf_file *elf, const struct elf_symbol *function, GArray *offsets);

/* Appends the struct elf_symbol of the function and of each part split off it, such as .cold. */
void probe_site_parts(struct elf_file *elf, const struct elf_symbol *function, GArray *parts);
