/*
 * Writes the subset of Python's pickle format (protocol 4) that plain data needs. To write a list,
 * open it, write its items and close it. In a dict, write a key before each value.
 */
#pragma once

#include "base/base.h"

void pickle_begin(GString *out);
void pickle_end(GString *out);
void pickle_open_list(GString *out);
void pickle_close_list(GString *out);
void pickle_open_dict(GString *out);
void pickle_close_dict(GString *out);

void pickle_integer(GString *out, s64 value);
void pickle_flag(GString *out, bool value);
/* Escapes unprintable characters first. */
void pickle_text(GString *out, const char *raw);
/* Makes a tuple of the last two values. */
void pickle_pair(GString *out);
