/* Formats values, and untrusted names from a watched process, as text for people to read. */
#pragma once

#include "base/base.h"

/* Appends `raw` with control characters, direction overrides and invalid UTF-8 as \xNN. */
void text_append_printable(GString *out, const char *raw);

/* Returned by value, so that `format_size(n).text` can be a printf argument. */
struct short_text {
	char text[32];
};

/* "512 B", "1.50 MiB", "119 MiB", "-12.0 KiB". */
struct short_text format_size(s64 bytes);
/* "40 ms", "12 s", "5 min", "3.2 h", "4.0 days". */
struct short_text format_duration(double seconds);
/* Per second, minute or hour, whichever reads best: "12.5 MiB/s", "3.00 MiB/h". */
struct short_text format_rate(double bytes_per_s);
