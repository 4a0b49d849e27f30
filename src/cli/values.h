/* Parsers for command-line values. Each returns false unless the whole text is valid. */
#pragma once

#include "base/base.h"

bool parse_count(const char *text, u64 most, u64 *out);
/* Plain decimal notation, not negative. */
bool parse_decimal(const char *text, double *out);
/* "4096", "100M", "100mb", "1.5GiB". Every unit is a power of 1024. */
bool parse_size(const char *text, u64 *bytes);
/* "90", "0.5s", "200ms", "5min", "1h30m", "2d". */
bool parse_duration(const char *text, double *seconds);

/* A time in a recording. */
struct moment {
	enum {
		MOMENT_BEFORE_END, /* first, so that a zeroed moment means the last report */
		MOMENT_ELAPSED,
		MOMENT_OF_DAY, /* local time */
		MOMENT_UNIX,
	} kind;
	double seconds;
	const char *text;
};

/* "first", "last", a duration, "-10m", "03:15[:20]" or an ISO 8601 date and time. */
bool parse_moment(const char *text, struct moment *out);

/* The words of a command, or /bin/sh -c and the command if it needs a shell. NULL if malformed. */
char **split_command(const char *command);
