/* Whole symbol tables, read piece by piece so that their size costs no memory. */
#pragma once

#include "binary/elf_file.h"

#define MAX_SYMBOL_NAME_BYTES 8192

struct elf_symbol_table {
	u64 offset, count;
	u64 names_offset, names_bytes;
};

bool elf_symbols_full(struct elf_file *elf, struct elf_symbol_table *out);
/* Works without section headers too. */
bool elf_symbols_dynamic(struct elf_file *elf, struct elf_symbol_table *out);

/* Calls `visit` with each defined function and variable. */
void elf_symbols_visit(struct elf_file *elf, const struct elf_symbol_table *table,
		       void (*visit)(const Elf64_Sym *symbol, void *context), void *context);
/*
 * Returns the name at that st_name, or NULL. The caller frees it. It is cut at
 * MAX_SYMBOL_NAME_BYTES.
 */
char *elf_symbols_name(struct elf_file *elf, const struct elf_symbol_table *table, u32 name);

/* The function of this same file that the loader would put in a slot of the GOT. */
bool elf_symbols_slot_target(struct elf_file *elf, u64 slot_address, struct elf_symbol *out);
/*
 * Returns the name of the symbol whose address the loader stores at `slot_address`, or NULL. The
 * caller frees it.
 */
char *elf_symbols_slot_name(struct elf_file *elf, u64 slot_address);
