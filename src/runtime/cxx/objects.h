/*
 * C++ objects in another process, as libstdc++ lays them out. An object is read as an array of
 * words, and its members are recognised by their shape. Every loop here is bounded, since the
 * memory may be garbage or may change as it is read.
 */
#pragma once

#include "base/remote_memory.h"

#define WORD_BYTES sizeof(u64)

/* A copy of the start of an object. */
struct cxx_object {
	u64 address;
	u64 *words;
	u32 count;
};

/* Reads `size_bytes`, or up to the first page that cannot be read. */
struct cxx_object cxx_object_read(const struct remote *from, u64 address, u32 size_bytes);
void cxx_object_clear(struct cxx_object *object);

typedef struct cxx_object CxxObject;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CxxObject, cxx_object_clear)

/* Whether the mangled name of the class of a polymorphic object contains `part`. */
bool cxx_class_has(const struct remote *from, u64 address, const char *part);

/* The functions below look for a member that starts at word `at`, and fail if it is not there. */

/* A std::string of printable characters that fits in `text`. */
bool cxx_string_at(const struct remote *from, const struct cxx_object *object, u32 at, char *text,
		   size_t size);
/* The size in bytes of a std::vector's items, or 0 if none. The items start at `words[at]`. */
u64 cxx_vector_bytes_at(const struct cxx_object *object, u32 at);
/* A std::set, which may be empty. */
bool cxx_is_set_at(const struct remote *from, const struct cxx_object *object, u32 at);
/* Appends the items of a std::set of pointers to `items` (u64), until that has `most`. */
void cxx_set_items(const struct remote *from, const struct cxx_object *object, u32 at, u32 most,
		   GArray *items);
/*
 * A ska::flat_hash_set or _map that is not empty, with entries of `entry_words`. Appends the last
 * word of each entry to an array of u64, until it has `most`.
 */
void cxx_flat_table_items(const struct remote *from, const struct cxx_object *object, u32 at,
			  u32 entry_words, u32 most, GArray *items);
