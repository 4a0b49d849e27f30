/*
 * A free-threaded CPython keeps all its objects in its own copy of mimalloc. That reserves large
 * *arenas* and cuts them into aligned *segments*. A segment starts with a table of its *pages*, and
 * each page has blocks of one size. A segment whose thread has exited looks like any other.
 */
#pragma once

#include "runtime/cpython/heap.h"
#include "target/proc.h"

/* The most blocks that a page can have: a slice of blocks of one word. */
#define MIMALLOC_MAX_BLOCKS (CPYTHON_SLICE_BYTES / 8)

struct mimalloc {
	const struct remote *memory;
	u64 cookie;           /* the same in all of CPython's segments; 0 if it has none */
	GArray *arenas;       /* struct address_range */
	struct table heaps;   /* u64: the heaps whose delayed blocks are in `delayed` */
	struct table delayed; /* u64: freed blocks that the thread that owns them has yet to take */
};

/* Finds nothing unless `python` is a build that always uses mimalloc. It may be NULL. */
struct mimalloc mimalloc_open(const struct python_heap *python, const struct proc_maps *maps);
void mimalloc_close(struct mimalloc *allocator);

/* A page, or a range with no blocks. */
struct mimalloc_page {
	struct address_range range;
	u64 first_block, block_bytes;
	u32 block_count;
	bool has_free;                      /* if set, `used` is filled in */
	u64 used[MIMALLOC_MAX_BLOCKS / 64]; /* a bit for each block */
};

typedef void mimalloc_visitor(void *context, const struct mimalloc_page *page);

/*
 * Visits the pages of the segment at `address` in order, or else the unused part of an arena from
 * there to where a segment may start. Returns how many bytes that covers, or 0 if it is neither.
 */
u64 mimalloc_visit(struct mimalloc *allocator, u64 address, mimalloc_visitor *visit, void *context);
/* Whether a block that was the only one of its page is still in use. */
bool mimalloc_has_block(const struct remote *from, struct address_range block);
/*
 * Judges by the header alone whether a segment starts at `address`. Returns its size in bytes or 0,
 * and tells whether it is a part of an arena.
 */
u64 mimalloc_segment_bytes(const struct remote *from, u64 address, bool *is_in_arena);
