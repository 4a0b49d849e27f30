/* A file's .eh_frame, reduced to what the BPF unwinder needs. */
#pragma once

#include "binary/elf_file.h"
#include "bpf/unwind_rule.h"

/* One row of an unwind table: its rule applies from this file offset up to the next row's. */
struct unwind_row {
	u32 file_offset;
	u32 rule; /* index into `rules` */
};

struct unwind_rows {
	/*
	 * struct unwind_row, by strictly rising offset, no two neighbours with the same rule. Gaps
	 * between functions have rule 0, and so does the last row.
	 */
	GArray *rows;
	GArray *rules; /* struct unwind_rule, each once; the first is UNWIND_NONE */
};

/*
 * Damaged entries become gaps. For a small file with little unwind data, such as musl, rules come
 * from its instructions. -ENOENT if there are no rows, -E2BIG if there are far too many.
 */
int unwind_rows_read(struct elf_file *elf, struct unwind_rows *out);
void unwind_rows_clear(struct unwind_rows *rows);

/* The bounds of the function that holds `address`, as its unwind entry gives them. */
bool unwind_function_at(struct elf_file *elf, u64 address, struct elf_symbol *out);
/* The address of that function's table of exception handlers, or 0. */
u64 unwind_handlers_at(struct elf_file *elf, u64 address, u64 *function_address);
/* The rule at one address, without building the table. */
struct unwind_rule unwind_rule_at(struct elf_file *elf, u64 address);
