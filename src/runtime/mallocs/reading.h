/*
 * What the readers of jemalloc, tcmalloc and mimalloc have in common. Each of these allocators
 * divides its memory into *slabs*: runs of pages that are either free, or cut into blocks of one
 * size. A large block is a slab with one block.
 */
#pragma once

#include "base/remote_memory.h"
#include "target/proc.h"
#include "target/resident_map.h"

#define MAX_SLAB_BLOCKS 65535

struct slab {
	struct address_range range;
	u64 first_block; /* its address */
	u64 block_bytes;
	u32 block_count; /* 0 if the pages are free */
};

struct malloc_reading {
	const struct remote *memory;
	const struct proc_maps *maps;
	const struct resident_map *resident;
	struct address_range globals; /* of the binary that defines malloc() */
	/*
	 * `free_bits` has a bit set for each free block. Returns false to end the reading. NULL in
	 * a trial, which only counts how well a layout fits.
	 */
	bool (*visit)(void *context, const struct slab *slab, const u64 *free_bits,
		      struct address_range record);
	void *context;

	u64 fit_count, misfit_count; /* slabs in use that agree with the layout, and that do not */
	bool is_stopped;
	struct address_range record; /* the allocator's own record of the slab that is being read */
	u64 free_bits[MAX_SLAB_BLOCKS / 64 + 1]; /* of the slab that is being read */
};

/*
 * Begins a slab that is in use, with no block marked free. Returns false, and counts a misfit, if
 * its blocks do not lie inside it.
 */
bool slab_begin(struct malloc_reading *reading, const struct slab *slab);
/* Marks the blocks of a list that is linked through their first words. */
void slab_mark_free_list(struct malloc_reading *reading, const struct slab *slab, u64 head);
void slab_finish(struct malloc_reading *reading, const struct slab *slab);
void slab_reject(struct malloc_reading *reading);
void slab_add_free_pages(struct malloc_reading *reading, struct address_range range);

/* Returns 0 if the word cannot be read. */
u64 malloc_read_word(const struct malloc_reading *reading, u64 address);
/* Whether `address` is in private anonymous memory, where an allocator keeps its records. */
bool malloc_may_own(const struct malloc_reading *reading, u64 address);

/* Steps through the non-zero words in the resident pages of a range. Set only `left` at first. */
struct word_cursor {
	struct address_range left;
	u64 address, word; /* the current word */
	u64 page;          /* the address of `words` */
	u64 words[SMALL_PAGE_BYTES / sizeof(u64)];
};

bool word_cursor_next(const struct malloc_reading *reading, struct word_cursor *cursor);
