/* The writer's numbers for strings, frames and stacks. Each is spelled out once, when it is new. */
#pragma once

#include "record/encoding.h"

struct dictionary;

struct dictionary *dictionary_open(void);
void dictionary_close(struct dictionary *dictionary);
/* The number that stands for a field's value. */
u64 dictionary_cell(struct dictionary *dictionary, const struct field *field, const void *item);
/* Appends the entries made since the last call. */
void dictionary_flush(struct dictionary *dictionary, bool ends_report, GString *out);
