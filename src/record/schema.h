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
 * A new array of struct table_schema, the frames first. -EBADMSG if it is damaged,
 * -EPROTONOSUPPORT if a field that we know has a value that we do not, such as a new layer.
 */
int schema_read(struct reader *reader, GArray **out);
/* A new string, or NULL after marking the reader as failed. */
char *reader_text(struct reader *reader);
