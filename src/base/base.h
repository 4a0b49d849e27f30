/* Basic definitions for every file: integer types, helpers for GLib containers, scope cleanup. */
#pragma once

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

#include "bpf/machine.h"

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int32_t s32;
typedef int64_t s64;

#define KIB 1024LL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define NS_PER_MS 1000000LL
#define NS_PER_S 1000000000LL

static inline void close_fd(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

/* `auto_fd int fd = open(...)` closes at the end of the scope, unless g_steal_fd() took it. */
#define auto_fd __attribute__((cleanup(close_fd)))

/* Loops with `item` pointing at each element of a GArray of `type`. */
#define array_for_each(type, item, array)                                                          \
	for (type *item = (type *)(void *)(array)->data;                                           \
	     item && item < (type *)(void *)(array)->data + (array)->len; item++)

/* Loops with `item` set to each pointer of a GPtrArray of `type` *. None may be NULL. */
#define pointers_for_each(type, item, array)                                                       \
	for (type **at_##item = (type **)(array)->pdata, *item;                                    \
	     at_##item && at_##item < (type **)(array)->pdata + (array)->len &&                    \
	     (item = *at_##item);                                                                  \
	     at_##item++)

/* A GArray of `type` whose new elements are zeroed. */
#define array_new(type) g_array_new(FALSE, TRUE, sizeof(type))

struct address_range {
	u64 start, end;
};

/* -1, 0 or 1, for sort callbacks. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Mixes `value` into the hash `seed`, for hash table keys. */
static inline u64 hash_mix(u64 seed, u64 value)
{
	u64 mixed = (seed ^ value) * 0x9e3779b97f4a7c15ULL;

	return mixed ^ mixed >> 32;
}
