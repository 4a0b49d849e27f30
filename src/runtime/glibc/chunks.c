/* Walks a glibc heap by following the size in each chunk's header to the next chunk. */
#include "runtime/glibc/chunks.h"

#define PREVIOUS_IN_USE 1
#define IS_MMAPPED 2
#define SIZE_FLAGS 7ULL
#define ALIGNMENT 16
#define LEAST_CHUNK_BYTES 32
/* User data can look like a chunk header, but not like this many headers in a row. */
#define CONVINCING_CHUNKS 6
/* The largest chunk that a thread's cache or a fast bin takes. */
#define MAX_CACHED_BYTES 1040

struct chunk_header {
	u64 previous_size, size_and_flags;
};

static u64 size_in(const struct chunk_header *header)
{
	return header->size_and_flags & ~SIZE_FLAGS;
}

static bool read_header(const struct remote *from, u64 at, u64 end, struct chunk_header *out)
{
	return remote_read(from, at, out, sizeof(*out)) && !(out->size_and_flags & IS_MMAPPED) &&
	       size_in(out) % ALIGNMENT == 0 && size_in(out) >= LEAST_CHUNK_BYTES &&
	       size_in(out) <= end - at;
}

/* A heap ends with its top chunk, or with two small headers once the arena uses a newer heap. */
static bool is_at_end(u64 at, u64 end)
{
	return end - at <= LEAST_CHUNK_BYTES;
}

static bool follows(const struct chunk_header *header, u64 previous_bytes)
{
	return header->size_and_flags & PREVIOUS_IN_USE || header->previous_size == previous_bytes;
}

static bool starts_chain(const struct remote *from, u64 at, u64 end)
{
	struct chunk_header header;

	for (u64 count = 0, size = 0; count < CONVINCING_CHUNKS && !is_at_end(at, end); count++) {
		if (!read_header(from, at, end, &header) || (count && !follows(&header, size)))
			return false;
		size = size_in(&header);
		at += size;
	}
	return true;
}

static u64 find_chain(const struct remote *from, u64 at, u64 end)
{
	for (u8 byte; at < end && !starts_chain(from, at, end);)
		at = remote_read(from, at, &byte, 1) ? at + ALIGNMENT : (at | (PAGE_BYTES - 1)) + 1;
	return at;
}

/*
 * A free chunk in a thread's cache or a fast bin is marked as in use. From glibc 2.32, its link to
 * the next chunk is XORed with its own address (safe-linking), which sets it apart from other data.
 */
static bool is_cached(const struct remote *from, u64 start, u64 size, struct address_range heap)
{
	struct chunk_header next;
	u64 link;

	if (size > MAX_CACHED_BYTES || !remote_read(from, start, &link, sizeof(link)))
		return false;
	u64 target = link ^ start >> 12;

	if (!target)
		return true;
	/*
	 * An ordinary heap pointer may also decode to an address in the heap, but not to a chunk of
	 * the same size.
	 */
	if (target % ALIGNMENT || target < heap.start || target >= heap.end ||
	    link % ALIGNMENT == 0)
		return false;
	return (read_header(from, target, heap.end, &next) && size_in(&next) == size) ||
	       (read_header(from, target - GLIBC_HEADER_BYTES, heap.end, &next) &&
		size_in(&next) == size);
}

void glibc_visit_chunks(const struct remote *from, struct address_range range,
			glibc_chunk_visitor *visit, void *context)
{
	struct chunk_header header, next;

	for (u64 at = find_chain(from, range.start, range.end); at < range.end;) {
		if (!read_header(from, at, range.end, &header)) {
			at = find_chain(from, at + ALIGNMENT, range.end);
			continue;
		}
		u64 size = size_in(&header), start = at + GLIBC_HEADER_BYTES;

		at += size;
		if (at == range.end)
			visit(context, (struct address_range){start, at}, true);
		else if (remote_read(from, at, &next, sizeof(next)) && follows(&next, size))
			visit(context, (struct address_range){start, at},
			      !(next.size_and_flags & PREVIOUS_IN_USE) ||
				      is_cached(from, start, size, range));
		else
			at = find_chain(from, start, range.end);
	}
}

/* From glibc 2.43, the recorded size excludes the size of one header. */
u64 glibc_mapped_chunk_bytes(const u64 words[GLIBC_START_WORDS])
{
	u64 size = words[1] - IS_MMAPPED;

	size += size % PAGE_BYTES ? GLIBC_HEADER_BYTES : 0;
	return words[0] || size % PAGE_BYTES ? 0 : size;
}

/* In an arena's first heap, the arena follows a header of at most this size. */
#define MAX_HEAP_HEADER_BYTES 64

/* Any mapping may happen to be aligned like a thread's heap, so check the header's fields too. */
u64 glibc_thread_heap_bytes(u64 address, const u64 words[GLIBC_START_WORDS])
{
	u64 arena = words[0], size_bytes = words[2], writable_bytes = words[3];

	if (!arena || size_bytes > writable_bytes || writable_bytes % PAGE_BYTES)
		return 0;
	for (size_t i = 0; i < G_N_ELEMENTS(glibc_heap_sizes); i++)
		if (address % glibc_heap_sizes[i] == 0 && writable_bytes <= glibc_heap_sizes[i] &&
		    arena % glibc_heap_sizes[i] <= MAX_HEAP_HEADER_BYTES)
			return size_bytes;
	return 0;
}
