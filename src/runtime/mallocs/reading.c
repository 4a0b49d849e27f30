/* Checks and counts the slabs that an allocator's reader finds, and scans memory for it. */
#include "runtime/mallocs/reading.h"

/* A trial ends once its misfits outnumber its fits by this many. */
#define HOPELESS_MISFITS 64

void slab_reject(struct malloc_reading *reading)
{
	reading->misfit_count++;
	reading->is_stopped |=
		!reading->visit && reading->misfit_count > reading->fit_count + HOPELESS_MISFITS;
}

static bool is_sound(struct address_range range)
{
	return range.start && range.start < range.end && range.end <= USER_ADDRESS_END;
}

bool slab_begin(struct malloc_reading *reading, const struct slab *slab)
{
	if (!is_sound(slab->range) || slab->first_block < slab->range.start ||
	    slab->first_block >= slab->range.end || slab->block_bytes < sizeof(u64) ||
	    slab->block_bytes % sizeof(u64) || !slab->block_count ||
	    slab->block_count > MAX_SLAB_BLOCKS ||
	    slab->block_count > (slab->range.end - slab->first_block) / slab->block_bytes) {
		slab_reject(reading);
		return false;
	}
	memset(reading->free_bits, 0, (slab->block_count + 63) / 64 * sizeof(u64));
	return true;
}

/* A running job may take a block meanwhile, so the list ends at any link that makes no sense. */
void slab_mark_free_list(struct malloc_reading *reading, const struct slab *slab, u64 head)
{
	for (u64 at = head; reading->visit; at = malloc_read_word(reading, at)) {
		u64 offset = at - slab->first_block, index = offset / slab->block_bytes;

		if (at < slab->first_block || offset % slab->block_bytes ||
		    index >= slab->block_count || reading->free_bits[index / 64] >> index % 64 & 1)
			return;
		reading->free_bits[index / 64] |= 1ULL << index % 64;
	}
}

static void pass_on(struct malloc_reading *reading, const struct slab *slab)
{
	if (reading->visit && !reading->is_stopped)
		reading->is_stopped = !reading->visit(reading->context, slab, reading->free_bits,
						      reading->record);
}

void slab_finish(struct malloc_reading *reading, const struct slab *slab)
{
	reading->fit_count++;
	pass_on(reading, slab);
}

void slab_add_free_pages(struct malloc_reading *reading, struct address_range range)
{
	if (is_sound(range) && malloc_may_own(reading, range.start))
		pass_on(reading, &(struct slab){range, .first_block = range.start});
}

u64 malloc_read_word(const struct malloc_reading *reading, u64 address)
{
	u64 word;

	return remote_read(reading->memory, address, &word, sizeof(word)) ? word : 0;
}

bool malloc_may_own(const struct malloc_reading *reading, u64 address)
{
	const struct proc_mapping *mapping =
		address % sizeof(u64) ? NULL : proc_maps_find(reading->maps, address);

	return mapping && !mapping->inode && !mapping->shared;
}

bool word_cursor_next(const struct malloc_reading *reading, struct word_cursor *cursor)
{
	struct address_range *left = &cursor->left;

	while (left->start < left->end && !reading->is_stopped) {
		u64 page = left->start & ~(u64)(SMALL_PAGE_BYTES - 1);

		if (page != cursor->page) {
			if (!resident_map_has(reading->resident, page) ||
			    !remote_read(reading->memory, page, cursor->words,
					 sizeof(cursor->words))) {
				cursor->page = 0;
				left->start = resident_map_next(reading->resident,
								page + SMALL_PAGE_BYTES, left->end);
				continue;
			}
			cursor->page = page;
		}
		cursor->address = left->start;
		cursor->word = page ? cursor->words[(left->start - page) / sizeof(u64)] : 0;
		left->start += sizeof(u64);
		if (cursor->word)
			return true;
	}
	return false;
}
