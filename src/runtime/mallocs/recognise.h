/* Tells which allocator a binary is, and so how to read its slabs. */
#pragma once

#include "model/mallocs.h"
#include "runtime/mallocs/reading.h"

struct malloc_reader {
	const struct malloc_facts *facts;
	/* Reports each slab, on the assumption that the allocator's records have that layout. */
	void (*read)(struct malloc_reading *reading, u32 layout);
	u32 layout_count;
};

/*
 * Tries every layout of every allocator on `reading->globals`, since libraries are stripped and do
 * not tell their version. Returns the one that most slabs agree with, or NULL if none fits.
 */
const struct malloc_reader *malloc_recognise(const struct malloc_reading *reading, u32 *layout);
