/* Unwind rules for code that has no unwind data, such as musl, worked out from its instructions. */
#pragma once

#include "binary/eh_frame.h"
#include "binary/elf_file.h"

/*
 * `code` is a run of whole functions, and `entries` (u64) are addresses known to start one.
 * Offsets count from the start of `code`. What cannot be followed gets UNWIND_NONE.
 */
void unwind_code_infer(struct elf_file *elf, const struct elf_symbol *code, const GArray *entries,
		       eh_row_fn *emit, void *context);
/* The addresses (u64) of the functions that the file's symbols name. */
GArray *unwind_code_entries(struct elf_file *elf);
