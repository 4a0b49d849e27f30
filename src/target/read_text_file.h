/* Small text files, the kernel's or other people's, and the numbers in them. */
#pragma once

#include "base/base.h"

/* No parsed number exceeds this, so that a few of them add up without overflow. */
#define TEXTFILE_MAX_NUMBER (1LL << 60)

/* All of a file in /proc or /sys, to be freed; or NULL, with errno set. `size` may be NULL. */
char *textfile_read(const char *path, size_t *size);
/*
 * Like textfile_read(), for a file that anyone may have replaced: only a regular one of a few MiB
 * is read.
 */
char *textfile_read_untrusted(const char *path);
/* A descriptor for reading a regular file. Anything else is refused without being opened. */
int textfile_open_regular(const char *path);

/* What follows `key` and its blanks on the first line that starts with them; or NULL. */
const char *textfile_field(const char *text, const char *key);
/* The decimal number at the start of `text`, which may be NULL; or `fallback`. */
s64 textfile_number(const char *text, s64 fallback);
