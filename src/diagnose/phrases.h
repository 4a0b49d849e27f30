/* Helpers that build the sentences of findings. */
#pragma once

#include "model/snapshot.h"

/* Appends a sentence, after a blank if it is not the first. */
G_GNUC_PRINTF(2, 3) void add_sentence(GString *out, const char *format, ...);
/*
 * Appends "train.py:7", or else the function, for the frame that reports show first. `stack` may be
 * NULL.
 */
void append_line(GString *out, const struct stack *stack);
void append_statement(GString *out, const struct statement *statement);
/* Appends the sentence "<opening> train.py:7." */
void add_line_sentence(GString *out, const char *opening, const struct stack *stack);
