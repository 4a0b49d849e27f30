/*
 * Builds a small sound allocator of PyTorch and one of BFC, lets the input overwrite words of them,
 * then finds and lists each. Whatever is accepted must add up.
 */
#include <assert.h>

#include "base/byte_reader.h"
#include "model/snapshot.h"
#include "runtime/bfc/allocator.h"
#include "runtime/torch/allocator.h"

#define BASE 0x10000ULL
#define WORDS 1024
#define ADDRESS(word) (BASE + 8ULL * (word))
#define ON_DEVICE 0x7f0000000000ULL
#define PUT(memory, word, ...)                                                                     \
	memcpy(&(memory)[word], (u64[]){__VA_ARGS__}, sizeof((u64[]){__VA_ARGS__}))

/* Positions in words. */
enum {
	SYMBOL = 0,
	VIRTUAL_TABLE = 3,
	TYPE = 4,
	DEVICE_LIST = 8,
	ALLOCATOR = 16,
	CLASS_NAME = 32,
	DEVICE = 100,
	POOL = DEVICE + 80,
	ACTIVE_TABLE = DEVICE + 90,
	ACTIVE_ENTRIES = 300,
	USED_BLOCK = 400,
	FREE_BLOCK = 420,
	SET_NODE = 440,
	BFC = 600,
	BFC_CHUNK_LIST = BFC + 10,
	BFC_STATISTICS = BFC + 16,
	BFC_CHUNKS = 700,
};

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

static bool read_memory(const struct remote *self, u64 address, void *out, size_t size)
{
	if (address < BASE || address > ADDRESS(WORDS) || size > ADDRESS(WORDS) - address)
		return false;
	memcpy(out, (const u8 *)self->context + (address - BASE), size);
	return true;
}

/* One segment of 20 MiB, of which a tensor has the first 4. */
static void build_torch(u64 *memory)
{
	static const u64 counts[] = {1, 1, 1, 1, 4 * MIB, 20 * MIB};
	static const char class_name[] = "NativeCachingAllocator";

	memory[SYMBOL] = ADDRESS(ALLOCATOR);
	memory[VIRTUAL_TABLE - 1] = ADDRESS(TYPE);
	memory[TYPE + 1] = ADDRESS(CLASS_NAME);
	memcpy(&memory[CLASS_NAME], class_name, sizeof(class_name));
	PUT(memory, ALLOCATOR, ADDRESS(VIRTUAL_TABLE), ADDRESS(DEVICE_LIST),
	    ADDRESS(DEVICE_LIST + 1), ADDRESS(DEVICE_LIST + 1));
	memory[DEVICE_LIST] = ADDRESS(DEVICE);
	for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
		u64 count = counts[i];

		PUT(memory, DEVICE + 12 * i, count, count, count, 0, 0, 0, 0, 0, count, count,
		    count);
	}
	PUT(memory, POOL + 2, ADDRESS(SET_NODE), ADDRESS(SET_NODE), ADDRESS(SET_NODE), 1);
	PUT(memory, SET_NODE, 1, ADDRESS(POOL + 1), 0, 0, ADDRESS(FREE_BLOCK));
	PUT(memory, ACTIVE_TABLE, ADDRESS(ACTIVE_ENTRIES), 1, 0x3f00000000000100, 1);
	PUT(memory, ACTIVE_ENTRIES, 0, ADDRESS(USED_BLOCK), 0xff);
	PUT(memory, USED_BLOCK + 6, 4 * MIB, 4 * MIB, ADDRESS(POOL), ON_DEVICE, 0x101, 0,
	    ADDRESS(FREE_BLOCK));
	PUT(memory, FREE_BLOCK + 6, 16 * MIB, 0, ADDRESS(POOL), ON_DEVICE + 4 * MIB, 0x100,
	    ADDRESS(USED_BLOCK), 0);
}

static void build_bfc(u64 *memory)
{
	PUT(memory, BFC, ADDRESS(BFC + 2), 3, 'b' | 'f' << 8 | 'c' << 16);
	PUT(memory, BFC_CHUNK_LIST, ADDRESS(BFC_CHUNKS), ADDRESS(BFC_CHUNKS + 16),
	    ADDRESS(BFC_CHUNKS + 16));
	PUT(memory, BFC_STATISTICS, 1, 4 * MIB, 4 * MIB, 4 * MIB, 64 * MIB, 1, 20 * MIB, 1,
	    20 * MIB, 1);
	PUT(memory, BFC_CHUNKS, 4 * MIB, 4 * MIB, 1);
	PUT(memory, BFC_CHUNKS + 8, 16 * MIB, 0, UINT64_MAX);
}

/* Nothing changes as it is read here, so a listing that is accepted is exact. */
static void check(const struct cache_listing *listing)
{
	const struct cache_counters *counters = &listing->counters;
	s64 reserved_bytes = 0;

	assert(listing->exact && listing->allocated_bytes == counters->allocated_bytes);
	assert(listing->releasable_bytes >= 0 && listing->private_idle_bytes >= 0);
	assert(listing->releasable_bytes + listing->private_idle_bytes <=
	       counters->reserved_bytes - counters->allocated_bytes);
	array_for_each(const struct gpu_segment, segment, listing->segments)
		reserved_bytes += segment->size_bytes;
	assert(!listing->segments->len || reserved_bytes == counters->reserved_bytes);
}

static bool list_torch(const struct remote *remote)
{
	g_autoptr(GArray) devices = torch_find_devices(remote, ADDRESS(SYMBOL));
	bool is_listed = false;

	array_for_each(const struct torch_device, device, devices) {
		struct cache_listing listing;

		cache_listing_open(&listing);
		is_listed = torch_list_blocks(remote, device, &listing);
		if (is_listed)
			check(&listing);
		cache_listing_clear(&listing);
	}
	return is_listed;
}

static bool list_bfc(const struct remote *remote)
{
	char name[BFC_NAME_BYTES];
	struct bfc_allocator allocator;
	struct cache_listing listing;

	cache_listing_open(&listing);
	bool is_listed = bfc_read_name(remote, ADDRESS(BFC), name) &&
			 bfc_find(remote, ADDRESS(BFC), &allocator) &&
			 bfc_list_blocks(remote, &allocator, &listing);

	if (is_listed) {
		check(&listing);
		g_array_unref(bfc_read_regions(remote, &allocator));
		g_array_unref(bfc_read_blocks(remote, &allocator));
	}
	cache_listing_clear(&listing);
	return is_listed;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	u64 memory[WORDS] = {0};
	struct remote remote = {.read = read_memory, .context = memory};

	build_torch(memory);
	build_bfc(memory);
	for (struct reader input = reader_of(data, size); reader_left(&input);) {
		u64 choice = reader_uint(&input, 2);

		memory[choice % WORDS] = choice & 0x8000 ? reader_uint(&input, 8)
							 : ADDRESS(reader_uint(&input, 2) % WORDS);
	}
	bool has_torch = list_torch(&remote), has_bfc = list_bfc(&remote);

	assert(size || (has_torch && has_bfc));
	return 0;
}
