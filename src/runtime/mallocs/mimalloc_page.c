/* Finds which blocks of one of mimalloc's pages are free. */
#include "runtime/mallocs/mimalloc_page.h"

/* The head of the list of blocks that other threads freed has flags in these bits. */
#define THREAD_FREE_FLAGS 3ULL

void mimalloc_add_page(struct malloc_reading *reading, const struct mimalloc_page_record *page)
{
	struct slab slab = page->slab;

	if (page->used_count > page->capacity || page->capacity > slab.block_count) {
		slab_reject(reading);
		return;
	}
	if (!slab_begin(reading, &slab))
		return;
	slab.block_count = page->used_count ? page->capacity : 0;
	slab_mark_free_list(reading, &slab, page->free);
	slab_mark_free_list(reading, &slab, page->local_free);
	slab_mark_free_list(reading, &slab, page->thread_free & ~THREAD_FREE_FLAGS);
	slab_finish(reading, &slab);
}
