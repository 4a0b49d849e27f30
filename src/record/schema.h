/* The tables and fields that a recording says it has, matched by name to those that we know. */
#pragma once

#include "base/byte_reader.h"
#include "record/encoding.h"

#define MOST_TABLES 256
#define MOST_COLUMNS 128
#define MOST_ENUM_NAMES 64

struct column {
	const struct field *field; /* NULL if we do not know it */
	u8 enum_values[MOST_ENUM_NAMES];
};

struct table_schema {
	const struct section
		*section; /* NULL for the frames, and for a table that we do not know */
	GArray *columns;  /* struct column */
};

/*
 * Sets `out` to a new array of struct table_schema, the table of frames first. Returns -EBADMSG if
 * the schema is damaged, or -EPROTONOSUPPORT if an enum has a value that we do not know, such as a
 * new layer.
 */
int schema_read(struct reader *reader, GArray **out);
/*
 * Reads a string that follows its length. Returns a new copy, or NULL after setting
 * `reader->failed`.
 */
char *reader_text(struct reader *reader);
