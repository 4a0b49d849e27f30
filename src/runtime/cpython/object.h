/* CPython's simplest objects, read from a target that may be changing or freeing them. */
#pragma once

#include "base/remote_memory.h"
#include "runtime/cpython/fixed_offsets.h"
#include "runtime/cpython/layout.h"

/*
 * Whether an object's first word looks like a reference count. In a freed object, that word is zero
 * or the allocator's free-list link. From 3.14 the top 16 bits are flags.
 */
static inline bool cpython_is_alive(u64 first_word)
{
	return (u32)first_word && !(u16)(first_word >> 32);
}

/*
 * Like cpython_is_alive(), but for free-threaded builds too. `words` is the object's first three.
 */
bool cpython_header_is_alive(const struct cpython_layout *layout, const u64 *words);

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
