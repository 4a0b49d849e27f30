/* Reads the header of a CPython memory pool, and follows its list of free slots. */
#include "runtime/cpython/pools.h"

#define SIZE_CLASSES 32
#define CLASS_STEP_BYTES 16ULL

struct pool_header {
	u32 used_count, unused;
	u64 first_free, next, previous;
	u32 arena, size_class;
	u32 untouched_offset, last_offset;
};

G_STATIC_ASSERT(sizeof(struct pool_header) == PYTHON_POOL_HEADER_BYTES);

u64 python_pool_bytes(u32 minor)
{
	return minor >= 10 ? 16 * KIB : 4 * KIB;
}

static bool is_header(const struct pool_header *header, u64 pool_bytes)
{
	return header->size_class < SIZE_CLASSES &&
	       header->last_offset == pool_bytes - CLASS_STEP_BYTES * (header->size_class + 1) &&
	       header->untouched_offset > sizeof(*header) && header->untouched_offset <= pool_bytes;
}

bool python_pool_parse(const u64 words[PYTHON_POOL_HEADER_WORDS], u64 pool_bytes,
		       struct python_pool *out)
{
	struct pool_header header;

	memcpy(&header, words, sizeof(header));
	if (!is_header(&header, pool_bytes))
		return false;
	out->slot_bytes = CLASS_STEP_BYTES * (header.size_class + 1);
	out->slot_count = header.used_count
				  ? (header.untouched_offset - sizeof(header)) / out->slot_bytes
				  : 0;
	out->arena = header.arena;
	out->has_free = header.used_count && header.first_free;
	return true;
}

bool python_pool_read(const struct remote *from, u64 address, u64 pool_bytes,
		      struct python_pool *out)
{
	u64 words[PYTHON_POOL_HEADER_WORDS];

	if (!remote_read(from, address, words, sizeof(words)) ||
	    !python_pool_parse(words, pool_bytes, out))
		return false;
	memset(out->used, 0xff, sizeof(out->used));
	for (u64 at = words[offsetof(struct pool_header, first_free) / sizeof(u64)];;) {
		u64 slot = (at - address - sizeof(words)) / out->slot_bytes;

		if (!python_pool_uses(out, slot))
			return true;
		out->used[slot / 64] &= ~(1ULL << slot % 64);
		if (!remote_read(from, at, &at, sizeof(at)))
			return true;
	}
}
