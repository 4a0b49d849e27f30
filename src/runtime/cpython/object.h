/* CPython's simplest objects, read from a target that may be changing or freeing them. */
#pragma once

#include "base/remote_memory.h"
#include "runtime/cpython/fixed_offsets.h"
#include "runtime/cpython/layout.h"

/* The longest object header, and the word after it. */
#define CPYTHON_MAX_START_WORDS 5

/* For a free-threaded build. `in_threads` is the part that is counted in the threads' tables. */
u32 cpython_split_references(const u64 *words, s32 in_threads);

/*
 * The reference count in the object header `words`, or 0 if they do not look like a live object's.
 * In a default build, a freed object's first word is zero or the allocator's free-list link. From
 * 3.14 the top 16 bits of that word are flags.
 */
static inline u32 cpython_references(const struct cpython_layout *layout, const u64 *words)
{
	if (layout->stack.object_extra)
		return cpython_split_references(words, 0);
	return (u16)(words[0] >> 32) ? 0 : (u32)words[0];
}

/* Like cpython_references(), for the object at `address`. */
u32 cpython_read_references(const struct cpython_layout *layout, const struct remote *from,
			    u64 address);

struct string_form {
	u8 character_bytes;
	bool is_compact, is_ascii;
};

/* Decodes the word at CPYTHON_STRING_STATE of a str. */
static inline struct string_form cpython_string_form(const struct cpython_layout *layout, u64 state)
{
	state >>= layout->string_kind_bit;
	return (struct string_form){state & 7, state & 8, state & 16};
}

/*
 * Reads a str as UTF-8, truncated to `max_characters`. The caller frees it. Returns NULL if there
 * is no live str at `address`.
 */
char *cpython_read_string(const struct cpython_layout *layout, const struct remote *from,
			  u64 address, u32 max_characters);
/* Returns NULL if there is no live bytes object at `address`, or if it exceeds `max_bytes`. */
GBytes *cpython_read_bytes(const struct cpython_layout *layout, const struct remote *from,
			   u64 address, u32 max_bytes);

/* The line of an instruction, from its code object's table. Zero if it has none. */
u32 cpython_line_at(u32 minor, GBytes *table, s32 first_line, s32 position_bytes);
