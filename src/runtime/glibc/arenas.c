/* Reads the glibc arenas of another process, to find which pages lie in free chunks. */
#include "runtime/glibc/arenas.h"

#define ADDRESS_LIMIT (1ULL << 56)
#define MAX_ARENAS 4096
#define MAX_SCAN_BYTES (64 * MIB)
#define MAX_CANDIDATES 8
#define MAX_ATTEMPTS 6

#define BIN_COUNT 127
#define UNSORTED_BIN 0
#define FIRST_PAGE_BIN 98 /* the bin for chunks of 4096 to 4607 bytes */
#define UNUSED_BIN 126    /* no size maps to it, so it is always empty */

#define CHUNK_FLAGS 7ULL
#define CHUNK_IS_MMAPPED 2ULL
#define FREE_HEADER_BYTES 48 /* what malloc_trim() keeps at the start of a free chunk */

struct links {
	u64 forward, back;
};

struct chunk {
	u64 previous_size, size_and_flags;
	struct links links;
};

/* struct malloc_state from its `top` onward, which no release since 2.23 has changed. */
struct arena {
	u64 top, last_remainder;
	struct links bins[BIN_COUNT];
	u32 bin_map[4];
	u64 next, next_free, attached_threads, system_bytes, max_system_bytes;
};

/* Where `top` lies in malloc_state: after the fast bins from 2.27, and without them from 2.43. */
static const u64 top_offsets[] = {96, 8};

struct found_arena {
	u64 top_address; /* the address that `state` was read from */
	struct arena state;
};

struct arena_walk {
	const struct remote *remote;
	GArray *ranges;
	u32 chunks_left;
};

/* glibc addresses a bin as if it were a chunk, with its links at the offset of a chunk's links. */
static u64 bin_as_chunk(u64 top_address, int bin)
{
	return top_address + offsetof(struct arena, bins) + bin * sizeof(struct links) -
	       offsetof(struct chunk, links);
}

static bool looks_like_arena(const struct arena *arena, u64 top_address)
{
	u64 unused = bin_as_chunk(top_address, UNUSED_BIN);

	/*
	 * Any empty bin links to itself. Only the last bin is followed by counters instead of
	 * pointers, so the counters are checked too.
	 */
	return arena->bins[UNUSED_BIN].forward == unused &&
	       arena->bins[UNUSED_BIN].back == unused && arena->top && arena->next &&
	       arena->attached_threads < 1 << 22 && arena->system_bytes < ADDRESS_LIMIT &&
	       !(arena->bin_map[3] >> 31) && arena->bins[UNSORTED_BIN].forward;
}

static bool read_ring(const struct remote *remote, u64 main_arena, u64 top_offset, GArray *arenas)
{
	g_array_set_size(arenas, 0);
	for (u64 at = main_arena; arenas->len < MAX_ARENAS;) {
		struct found_arena arena = {.top_address = at + top_offset};

		if (!remote_read(remote, arena.top_address, &arena.state, sizeof(arena.state)) ||
		    !looks_like_arena(&arena.state, arena.top_address))
			return false;
		g_array_append_val(arenas, arena);
		if (arena.state.next == at && at != main_arena)
			return false;
		at = arena.state.next;
		if (at == main_arena)
			return true;
	}
	return false;
}

static u64 find_in_mapping(const struct remote *remote, u64 start, u64 size, int *candidates_left)
{
	g_autofree u8 *data = g_malloc(size);
	g_autoptr(GArray) arenas = array_new(struct found_arena);

	if (!remote_read(remote, start, data, size))
		return 0;
	for (u64 at = 0; at + sizeof(struct arena) <= size && *candidates_left; at += sizeof(u64)) {
		if (!looks_like_arena((const struct arena *)(data + at), start + at))
			continue;
		--*candidates_left;
		for (size_t i = 0; i < G_N_ELEMENTS(top_offsets); i++)
			if (read_ring(remote, start + at - top_offsets[i], top_offsets[i], arenas))
				return start + at - top_offsets[i];
	}
	return 0;
}

u64 glibc_arenas_find(const struct remote *remote, const struct proc_maps *maps,
		      const char *libc_path)
{
	u64 bytes_left = MAX_SCAN_BYTES;
	int candidates_left = MAX_CANDIDATES;

	array_for_each(struct proc_mapping, mapping, maps->mappings) {
		if (!mapping->writable || !bytes_left || strcmp(mapping->path, libc_path) != 0)
			continue;
		u64 size = MIN(mapping->end - mapping->start, bytes_left);
		u64 found = find_in_mapping(remote, mapping->start, size, &candidates_left);

		if (found)
			return found;
		bytes_left -= size;
	}
	return 0;
}

/* The size of the chunk at `address`, or 0 if what is there cannot be a chunk of this arena. */
static u64 read_chunk(const struct remote *remote, const struct arena *arena, u64 address,
		      struct chunk *out)
{
	if (address % 16 || address >= ADDRESS_LIMIT ||
	    !remote_read(remote, address, out, sizeof(*out)))
		return 0;
	u64 size = out->size_and_flags & ~CHUNK_FLAGS;

	if (size % 16 || size > arena->system_bytes || out->size_and_flags & CHUNK_IS_MMAPPED)
		return 0;
	return size;
}

static void add_pages(GArray *ranges, u64 chunk, u64 size)
{
	struct address_range range = {
		.start = (chunk + FREE_HEADER_BYTES + PAGE_BYTES - 1) & ~(PAGE_BYTES - 1),
		.end = (chunk + size) & ~(PAGE_BYTES - 1),
	};

	if (range.start < range.end)
		g_array_append_val(ranges, range);
}

/*
 * Returns false if the list changed during the walk: each chunk must point back at the one before
 * it.
 */
static bool follow_list(struct arena_walk *walk, const struct found_arena *arena, int bin)
{
	u64 head = bin_as_chunk(arena->top_address, bin), previous = head;
	struct chunk chunk;

	for (u64 at = arena->state.bins[bin].forward; at != head && walk->chunks_left;
	     previous = at, at = chunk.links.forward) {
		u64 size = read_chunk(walk->remote, &arena->state, at, &chunk);

		walk->chunks_left--;
		if (!size || chunk.links.back != previous)
			return false;
		/* The other bins are sorted, largest first. */
		if (bin != UNSORTED_BIN && size < PAGE_BYTES + FREE_HEADER_BYTES)
			break;
		add_pages(walk->ranges, at, size);
	}
	return true;
}

static bool refresh(const struct remote *remote, struct found_arena *arena)
{
	return remote_read(remote, arena->top_address, &arena->state, sizeof(arena->state)) &&
	       looks_like_arena(&arena->state, arena->top_address);
}

static bool walk_bin(struct arena_walk *walk, struct found_arena *arena, int bin)
{
	guint length = walk->ranges->len;

	for (int attempt = 1; !follow_list(walk, arena, bin); attempt++) {
		/*
		 * Freed chunks pass through the unsorted bin, so in a busy heap it never stops
		 * changing. A partial walk of it is accepted.
		 */
		if (attempt == MAX_ATTEMPTS)
			return bin == UNSORTED_BIN;
		g_array_set_size(walk->ranges, length);
		if (!refresh(walk->remote, arena))
			return false;
	}
	return true;
}

/* The top chunk counts only if it is still the top once its size has been read. */
static void add_top(const struct remote *remote, struct found_arena *arena, GArray *ranges)
{
	for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		struct chunk chunk;
		u64 top = arena->state.top, size = read_chunk(remote, &arena->state, top, &chunk);

		if (!refresh(remote, arena))
			return;
		if (arena->state.top == top) {
			add_pages(ranges, top, size);
			return;
		}
	}
}

static int compare_start(const void *a, const void *b)
{
	return COMPARE(((const struct address_range *)a)->start,
		       ((const struct address_range *)b)->start);
}

/*
 * Appends the ranges without overlaps. A chunk that moved or merged during the walk is seen twice.
 */
static void append_disjoint(GArray *to, GArray *ranges)
{
	u64 covered = 0;

	g_array_sort(ranges, compare_start);
	array_for_each(struct address_range, range, ranges) {
		range->start = MAX(range->start, covered);
		if (range->start < range->end)
			g_array_append_val(to, *range);
		covered = MAX(covered, range->end);
	}
}

static bool read_arenas(const struct remote *remote, u64 main_arena, GArray *arenas)
{
	for (size_t i = 0; i < G_N_ELEMENTS(top_offsets); i++)
		if (read_ring(remote, main_arena, top_offsets[i], arenas))
			return true;
	return false;
}

int glibc_arenas_walk(const struct remote *remote, u64 main_arena, GArray *trimmable,
		      GArray *untrimmable)
{
	g_autoptr(GArray) arenas = array_new(struct found_arena);
	g_autoptr(GArray) ranges = array_new(struct address_range);
	g_autoptr(GArray) thread_tops = array_new(struct address_range);
	struct arena_walk walk = {remote, ranges, GLIBC_MAX_CHUNKS / 2};

	if (!read_arenas(remote, main_arena, arenas))
		return -EAGAIN;
	array_for_each(struct found_arena, arena, arenas) {
		bool is_main = arena == (void *)arenas->data;

		/*
		 * One malloc() may move every chunk of the unsorted bin into the other bins. To
		 * avoid missing those chunks, the unsorted bin is walked first, and add_top() then
		 * rereads the other bins.
		 */
		if (!walk_bin(&walk, arena, UNSORTED_BIN))
			return -EAGAIN;
		add_top(remote, arena, is_main || trimmable == untrimmable ? ranges : thread_tops);
	}
	walk.chunks_left += GLIBC_MAX_CHUNKS / 2;
	for (int bin = UNUSED_BIN - 1; bin >= FIRST_PAGE_BIN; bin--)
		array_for_each(struct found_arena, arena, arenas)
			if (!walk_bin(&walk, arena, bin))
				return -EAGAIN;
	append_disjoint(trimmable, ranges);
	append_disjoint(untrimmable, thread_tops);
	return 0;
}

int glibc_arenas_free_pages(const struct remote *remote, u64 main_arena, GArray *ranges)
{
	return glibc_arenas_walk(remote, main_arena, ranges, ranges);
}
