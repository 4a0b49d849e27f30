/* Every chunk of glibc's heaps, in use or free, read from outside while the target runs. */
#pragma once

#include "base/remote_memory.h"

/* `range` is what malloc() returns of the chunk, up to where the next one's header starts. */
typedef void glibc_chunk_visitor(void *context, struct address_range range, bool is_free);

/* From the end of one chunk's range to the start of the next one's. */
#define GLIBC_HEADER_BYTES 16

/*
 * Visits the chunks of the heap in `range`, in order of address. Where the headers make no sense,
 * as when the heap changes under us, it goes on from the next place where they do.
 */
void glibc_visit_chunks(const struct remote *from, struct address_range range,
			glibc_chunk_visitor *visit, void *context);

/*
 * glibc aligns the heaps of its threads' arenas to their greatest size. That is 64 MiB, or four
 * huge pages with glibc.malloc.hugetlb=2. The usual size comes first.
 */
#define GLIBC_LEAST_HEAP_BYTES (8 * MIB)
static const u64 glibc_heap_sizes[] = {64 * MIB, GLIBC_LEAST_HEAP_BYTES, 4 * GIB};

#define GLIBC_START_WORDS 4

/* These two take the first words of a page. Each gives the size of what starts there, or 0. */
u64 glibc_mapped_chunk_bytes(const u64 words[GLIBC_START_WORDS]);
u64 glibc_thread_heap_bytes(u64 address, const u64 words[GLIBC_START_WORDS]);
