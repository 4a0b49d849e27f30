/*
 * Writes Python's pickle format, protocol 4, as far as plain data needs it. A list is its opening,
 * its items and its closing; a dict has a key before each value.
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
/* Made printable first. */
void pickle_text(GString *out, const char *raw);
/* Makes a tuple of the last two values. */
void pickle_pair(GString *out);
