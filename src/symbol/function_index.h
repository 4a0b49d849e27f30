/* One symbol table's functions, by address. Their names stay in the file until asked for. */
#pragma once

#include "binary/elf_symbols.h"

struct function_index;

struct function_index *function_index_open(struct elf_file *elf,
					   const struct elf_symbol_table *table);
void function_index_close(struct function_index *index);

/*
 * The most public name of the function that holds `address`, still mangled, to be freed; or NULL.
 * `is_reserved` tells whether any of its names is of the kind that C reserves for its library.
 */
char *function_index_find(struct function_index *index, u64 address, bool *is_reserved);
