/* Builds a small sound heap, lets the input overwrite words of it, then finds and walks it. */
#include <assert.h>

#include "base/byte_reader.h"
#include "runtime/glibc/arenas.h"

#define BASE 0x10000ULL
#define WORDS 1024
#define ADDRESS(word) (BASE + 8ULL * (word))

/* Positions in words: two arenas, the fields of one, and the chunks. */
enum {
	MAIN_ARENA = 0,
	THREAD_ARENA = 300,
	TOP = 12,
	BINS = 14,
	NEXT = 270,
	SYSTEM_BYTES = 273,
	CHUNKS = 600,
};

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

static bool read_heap(const struct remote *self, u64 address, void *out, size_t size)
{
	if (address < BASE || address > ADDRESS(WORDS) || size > ADDRESS(WORDS) - address)
		return false;
	memcpy(out, (const u8 *)self->context + (address - BASE), size);
	return true;
}

static void push_chunk(u64 *heap, int arena, int bin, int chunk)
{
	int head = arena + BINS + 2 * bin - 2, first = (heap[head + 2] - BASE) / 8;

	heap[chunk + 1] = 0x8001;
	heap[chunk + 2] = ADDRESS(first);
	heap[chunk + 3] = ADDRESS(head);
	heap[first + 3] = heap[head + 2] = ADDRESS(chunk);
}

static void build_arena(u64 *heap, int arena, int next, int chunks)
{
	for (int word = arena + BINS; word < arena + BINS + 254; word += 2)
		heap[word] = heap[word + 1] = ADDRESS(word - 2);
	heap[arena + NEXT] = ADDRESS(next);
	heap[arena + SYSTEM_BYTES] = MIB;
	heap[arena + TOP] = ADDRESS(chunks);
	heap[chunks + 1] = 0x20001;
	for (int i = 1; i <= 6; i++)
		push_chunk(heap, arena, i % 2 ? 0 : 120, chunks + 4 * i);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	u64 heap[WORDS] = {0}, covered = 0;
	struct remote remote = {.read = read_heap, .context = heap};
	g_autoptr(GArray) ranges = array_new(struct address_range);
	struct proc_maps maps;

	build_arena(heap, MAIN_ARENA, THREAD_ARENA, CHUNKS);
	build_arena(heap, THREAD_ARENA, MAIN_ARENA, CHUNKS + 100);
	for (struct reader input = reader_of(data, size); reader_left(&input);) {
		u64 choice = reader_uint(&input, 2);

		heap[choice % WORDS] = choice & 0x8000 ? reader_uint(&input, 8)
						       : ADDRESS(reader_uint(&input, 2) % WORDS);
	}
	proc_parse_maps(g_strdup("10000-12000 rw-p 0 0:0 1 /libc"), &maps);
	u64 found = glibc_arenas_find(&remote, &maps, "/libc");
	int error = glibc_arenas_free_pages(&remote, found ? found : BASE, ranges);

	assert(size || (found == BASE && !error && ranges->len));
	assert(!error || !ranges->len);
	array_for_each(struct address_range, range, ranges) {
		assert(covered <= range->start && range->start < range->end);
		assert((range->start | range->end) % 4096 == 0);
		covered = range->end;
	}
	proc_maps_clear(&maps);
	return 0;
}
