/*
 * A map of a process's heap *blocks*: what glibc's malloc and CPython's pools have allocated, and
 * what they keep free. The pages of a free-threaded build's mimalloc count as pools. The process
 * keeps running, so the map is always slightly out of date.
 */
#pragma once

#include "runtime/cpython/heap.h"
#include "runtime/cpython/pools.h"
#include "target/proc.h"
#include "target/resident_map.h"

struct heap_map {
	GArray *spans;
	GByteArray *chunk_sizes; /* the sizes of the small chunks, one byte each */
	GArray *pool_bits;       /* a bitmap of used slots for each pool that has free ones */
	u64 pool_bytes;          /* the size of one CPython pool; 0 without CPython */
	bool lacked_memory;      /* our memory quota ran out, so the map is partial */
	bool partial;            /* reading stopped at a limit */
	u32 number_count;        /* every block's number is below this */
	u32 used_count;          /* the number of blocks in use */
	u32 *last_found;         /* by page: the span that was last found for an address there */
	struct slab_map *slabs;  /* the blocks of a malloc other than glibc's; or NULL */
};

struct heap_sources {
	const struct remote *memory, *direct;
	const struct proc_maps *maps;
	const struct resident_map *resident;
	u64 pool_bytes;
	u32 max_spans;
	const struct python_heap *python; /* or NULL */
};

/* Takes ownership of `slabs`, which may be NULL. */
void heap_map_read(const struct heap_sources *from, struct slab_map *slabs, struct heap_map *out);
void heap_map_clear(struct heap_map *map);

enum block_state {
	BLOCK_IN_HEAP,
	BLOCK_IN_POOL,
	BLOCK_FREE_IN_HEAP,
	BLOCK_FREE_IN_POOL, /* includes pool headers */
};

struct heap_block {
	struct address_range range;
	enum block_state state;
	u32 number;         /* set for a block that is in use */
	u32 arena;          /* set for a block in a pool */
	bool is_in_slab;    /* it belongs to a malloc other than glibc's */
	bool is_whole_slab; /* it is free, and so is the rest of its slab */
};

static inline bool heap_block_has_header(const struct heap_block *block)
{
	return !block->is_in_slab &&
	       (block->state == BLOCK_IN_HEAP || block->state == BLOCK_FREE_IN_HEAP);
}

static inline bool heap_block_is_used(const struct heap_block *block)
{
	return block->state == BLOCK_IN_HEAP || block->state == BLOCK_IN_POOL;
}

/* Whether a block is one that a default build of CPython would keep in its own pools. */
static inline bool heap_block_is_small_slot(const struct heap_block *block)
{
	return block->state == BLOCK_IN_POOL &&
	       block->range.end - block->range.start <= PYTHON_MAX_SLOT_BYTES;
}

/*
 * Whether a block has been freed since it was listed. It can tell only for glibc's chunks, and for
 * a block that has a page of mimalloc to itself.
 */
bool heap_block_was_freed(const struct heap_block *block, const struct remote *direct);

typedef void heap_block_visitor(void *context, const struct heap_block *block);

/* False unless `address` is in a block that is in use. */
bool heap_map_find(const struct heap_map *map, u64 address, struct heap_block *out);
/* Whether any of `range` is in glibc's heaps or CPython's pools, in use or free. */
bool heap_map_overlaps(const struct heap_map *map, struct address_range range);
/*
 * Visits blocks and free space. Adjacent blocks in the same state may be passed as a single range,
 * called a run.
 */
void heap_map_visit_runs(const struct heap_map *map, heap_block_visitor *visit, void *context);
/* Visits each block of a run that is in use. */
void heap_map_visit_blocks(const struct heap_map *map, const struct heap_block *run,
			   heap_block_visitor *visit, void *context);
