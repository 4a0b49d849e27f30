/* Finds which exception types C++ code catches, from the compiler's exception tables. */
#pragma once

#include "binary/elf_file.h"

/*
 * Returns the types named by the catch clauses around the instruction at `address`, as the symbols
 * of their typeinfo objects. Each has a space before and after it. The caller frees the string.
 * `catch (...)` and types that are private to the file are left out, since they have no symbol.
 */
char *catch_clauses_at(struct elf_file *elf, u64 address);
