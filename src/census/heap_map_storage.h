/* How a heap map is stored: about a byte for each small chunk, and 32 bytes for a full pool. */
#pragma once

#include "census/slab_map.h"
#include "runtime/cpython/pools.h"

#define SIZE_UNIT_BYTES 16ULL
#define LAST_FOUND_COUNT (1 << 16)
/*
 * A small chunk is stored as one byte: its size in SIZE_UNIT_BYTES, header included, plus this bit
 * if it is free.
 */
#define CHUNK_IS_FREE 0x80

enum span_kind {
	SPAN_USED,       /* one large glibc chunk in use */
	SPAN_FREE,       /* one large free chunk */
	SPAN_CHUNKS,     /* adjacent small chunks */
	SPAN_POOL,       /* slots of one size, and the free space after them */
	SPAN_POOL_BLOCK, /* one large block of CPython's mimalloc, in use */
};

struct heap_span {
	u64 start, end;
	u32 first_number;
	u32 detail; /* an index into `chunk_sizes`; or into `pool_bits`, plus one */
	u32 arena;
	u32 count : 11; /* the number of its chunks or slots */
	u32 slot_words : 15;
	u32 header_words : 3; /* what comes before the first slot */
	u32 kind : 3;
};

struct pool_bits {
	u64 used[PYTHON_MAX_POOL_SLOTS / 64];
};
