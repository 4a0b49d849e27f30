/* What the writer and the reader of a recording agree on. docs/recordings.md has the format. */
#pragma once

#include "record/sections.h"

#define FRAMES_TABLE "frames"

/*
 * From format 2 on, a chunk is a sequence of entries. Each kind keeps its own copy of every table.
 */
enum entry_kind {
	ENTRY_REPORT,
	ENTRY_SAMPLE, /* the input of the diagnosis */
	ENTRY_KIND_COUNT,
};

/* What the number in a cell (one field of one item in a table) means. */
enum cell_kind {
	CELL_NUMBER,
	CELL_ENUM,
	CELL_STRING,
	CELL_STACK,
};

static inline enum cell_kind cell_kind_of(const struct field *field)
{
	switch (field->type) {
	case FIELD_ENUM:
		return CELL_ENUM;
	case FIELD_STRING:
		return CELL_STRING;
	case FIELD_STACK:
		return CELL_STACK;
	default:
		return CELL_NUMBER;
	}
}

static inline void put_uleb128(GString *out, u64 value)
{
	for (; value >= 0x80; value >>= 7)
		g_string_append_c(out, (char)(value | 0x80));
	g_string_append_c(out, (char)value);
}

static inline void put_text(GString *out, const char *text)
{
	size_t length = strnlen(text, MOST_STRING_BYTES);

	put_uleb128(out, length);
	g_string_append_len(out, text, (gssize)length);
}

/* Small differences of either sign become small numbers. */
static inline u64 zigzag(u64 difference)
{
	return difference << 1 ^ -(difference >> 63);
}

static inline u64 unzigzag(u64 code)
{
	return code >> 1 ^ -(code & 1);
}
