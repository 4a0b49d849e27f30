/*
 * A bounds-checked cursor over untrusted little-endian bytes. A read past the end returns zero
 * and sets `failed`, which stays set, so a parser may check once after a run of reads.
 */
#pragma once

#include "base/base.h"

struct reader {
	const u8 *at, *end;
	bool failed;
};

static inline struct reader reader_of(const void *data, size_t size)
{
	return (struct reader){.at = data, .end = size ? (const u8 *)data + size : data};
}

static inline size_t reader_left(const struct reader *reader)
{
	return reader->end - reader->at;
}

/* Consumes `size` bytes and returns a pointer to them, or NULL if too few are left. */
static inline const u8 *reader_take(struct reader *reader, u64 size)
{
	const u8 *start = reader->at;

	if (reader->failed || size > reader_left(reader)) {
		reader->failed = true;
		reader->at = reader->end;
		return NULL;
	}
	if (size)
		reader->at += size;
	return start;
}

/* Reads an unsigned integer of 1 to 8 bytes. */
static inline u64 reader_uint(struct reader *reader, size_t size)
{
	const u8 *bytes = reader_take(reader, size);
	u64 value = 0;

	if (bytes)
		memcpy(&value, bytes, size);
	return value;
}

static inline u64 reader_leb128(struct reader *reader, bool is_signed)
{
	u64 value = 0;

	for (unsigned shift = 0; shift < 70; shift += 7) {
		u64 byte = reader_uint(reader, 1);

		value |= (byte & 0x7f) << shift;
		if (byte & 0x80)
			continue;
		if (is_signed && byte & 0x40 && shift < 57)
			value |= ~0ULL << (shift + 7);
		return value;
	}
	reader->failed = true;
	return 0;
}

static inline u64 reader_uleb128(struct reader *reader)
{
	return reader_leb128(reader, false);
}

static inline s64 reader_sleb128(struct reader *reader)
{
	return (s64)reader_leb128(reader, true);
}
