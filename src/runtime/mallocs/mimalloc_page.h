/* A page of mimalloc: its name for a slab. Versions 2 and 3 keep the same facts about one. */
#pragma once

#include "runtime/mallocs/reading.h"

#define MIMALLOC_SLICE_BYTES (64ULL * KIB)

struct mimalloc_page_record {
	struct slab slab;
	u32 used_count;
	u32 capacity; /* the blocks from this one on have never been handed out */
	u64 free, local_free, thread_free; /* the heads of its three lists of free blocks */
};

void mimalloc_add_page(struct malloc_reading *reading, const struct mimalloc_page_record *page);
