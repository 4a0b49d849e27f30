/*
 * The recorder's dictionary of strings, frames and stacks. Each is written in full when it is new,
 * and is referred to by its number after that.
 */
#pragma once

#include "record/encoding.h"

struct dictionary;

struct dictionary *dictionary_open(void);
void dictionary_close(struct dictionary *dictionary);
/* The number that a recording stores for a field's value. */
u64 dictionary_cell(struct dictionary *dictionary, const struct field *field, const void *item);
/* Appends the entries made since the last call. */
void dictionary_flush(struct dictionary *dictionary, bool ends_report, GString *out);
