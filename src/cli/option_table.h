/* The table of all options. The parser, --help and the tests of the manual all rely on it. */
#pragma once

#include "cli/options.h"

#define FOR_CHECK (1U << COMMAND_CHECK)
#define FOR_WATCH (1U << COMMAND_WATCH | FOR_CHECK)
#define FOR_TOP (1U << COMMAND_TOP)
#define FOR_REPORT (1U << COMMAND_REPORT)
#define FOR_DIFF (1U << COMMAND_DIFF)
#define FOR_CENSUS (1U << COMMAND_CENSUS)
#define FOR_DOCTOR (1U << COMMAND_DOCTOR)

struct option_spec {
	const char *name;
	char letter;       /* the short option; or 0 */
	const char *value; /* the value's name in the help; NULL for a switch */
	u32 commands; /* FOR_ bits of the commands that accept it; 0 for an unsupported bcc mode */
	const char *help; /* NULL to leave it out of the help */
	/*
	 * Stores the value. Returns NULL, or a description of a valid value if it is invalid. If
	 * `set` is NULL, the option is a switch that sets `flag`.
	 */
	const char *(*set)(struct options *options, const char *value);
	size_t flag;         /* the offset of a bool in struct options */
	const char *heading; /* set if a new section of the help starts here */
};

/* Ends with an entry that has no name. It has at most 64 entries. */
extern const struct option_spec option_table[];

#define FORMAT_COUNT (FORMAT_TORCH_SNAPSHOT + 1)
extern const char *const format_names[FORMAT_COUNT];
