/* Lists every chunk of glibc's heaps, in use or free, from another process while it runs. */
#pragma once

#include "base/remote_memory.h"

/* `range` runs from the address that malloc() returns to the start of the next chunk's header. */
typedef void glibc_chunk_visitor(void *context, struct address_range range, bool is_free);

/* The size of a chunk's header, which lies between one chunk's range and the next. */
#define GLIBC_HEADER_BYTES 16

/*
 * Visits the chunks of the heap in `range`, in order of address. If a header is invalid, as when
 * the heap changes during the walk, the walk resumes at the next run of valid headers.
 */
void glibc_visit_chunks(const struct remote *from, struct address_range range,
			glibc_chunk_visitor *visit, void *context);

/*
 * glibc aligns the heaps of its threads' arenas to their maximum size. That is 64 MiB, or four huge
 * pages with glibc.malloc.hugetlb=2. The usual size is listed first.
 */
#define GLIBC_LEAST_HEAP_BYTES (8 * MIB)
static const u64 glibc_heap_sizes[] = {64 * MIB, GLIBC_LEAST_HEAP_BYTES, 4 * GIB};

#define GLIBC_START_WORDS 4

/*
 * Both take the first words of a page. They return the size in bytes of the mmapped chunk or of the
 * thread's heap that starts there, or 0 if there is none.
 */
u64 glibc_mapped_chunk_bytes(const u64 words[GLIBC_START_WORDS]);
u64 glibc_thread_heap_bytes(u64 address, const u64 words[GLIBC_START_WORDS]);
