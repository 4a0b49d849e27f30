/* Reads a pool's header, and follows its list of free slots. */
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

bool python_is_pool(const u64 words[PYTHON_POOL_HEADER_WORDS], u64 pool_bytes)
{
	struct pool_header header;

	memcpy(&header, words, sizeof(header));
	return is_header(&header, pool_bytes);
}

bool python_pool_read(const struct remote *from, u64 address, u64 pool_bytes,
		      struct python_pool *out)
{
	struct pool_header header;

	if (!remote_read(from, address, &header, sizeof(header)) || !is_header(&header, pool_bytes))
		return false;
	*out = (struct python_pool){.slot_bytes = CLASS_STEP_BYTES * (header.size_class + 1)};
	if (header.used_count)
		out->slot_count = (header.untouched_offset - sizeof(header)) / out->slot_bytes;
	memset(out->used, 0xff, sizeof(out->used));
	for (u64 at = header.first_free;;) {
		u64 slot = (at - address - sizeof(header)) / out->slot_bytes;

		if (!python_pool_uses(out, slot))
			return true;
		out->used[slot / 64] &= ~(1ULL << slot % 64);
		if (!remote_read(from, at, &at, sizeof(at)))
			return true;
	}
}
