/* Serves small reads of a target's memory from a few large ones. */
#include "target/memory_read_cache.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/memory_quota.h"
#include "target/pagemap.h"
#include "target/proc.h"

#define PIECE_PAGES 4
#define PIECE_BYTES ((size_t)PIECE_PAGES * PAGE_BYTES)

/* A cache takes at most 1/SPARE_PARTS of our spare memory, but that cap is at least LEAST_BYTES. */
#define SPARE_PARTS 8
#define LEAST_BYTES ((s64)(256 * KIB))

/*
 * The kernel migrates a page within milliseconds. A cache waits for that in steps of MOVE_WAIT_US,
 * at most MAX_MOVE_WAITS times in its life.
 */
#define MOVE_WAIT_US 1000
#define MAX_MOVE_WAITS 2000

struct cached_piece {
	u64 piece;      /* its address divided by PIECE_BYTES; piece 0 is never mapped */
	u32 page_flags; /* a bit for each page that was read */
};

struct page_cache {
	int memory_fd, pagemap_fd;
	size_t slot_count;
	bool is_fresh;
	u32 move_waits;
	u8 *bytes;
	GArray *devices; /* struct address_range: the mappings of devices, which are never read */
	struct cached_piece slots[];
};

static int open_of_process(pid_t pid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);

	return open(path, O_RDONLY | O_CLOEXEC);
}

static GArray *device_ranges_of(pid_t pid)
{
	GArray *ranges = array_new(struct address_range);
	struct proc_maps maps;

	if (proc_read_maps(pid, &maps))
		return ranges;
	array_for_each(const struct proc_mapping, mapping, maps.mappings)
		if (proc_mapping_is_device(mapping))
			g_array_append_val(ranges,
					   ((struct address_range){mapping->start, mapping->end}));
	proc_maps_clear(&maps);
	return ranges;
}

static bool touches_device(const struct page_cache *cache, u64 start, size_t size)
{
	array_for_each(const struct address_range, range, cache->devices)
		if (start < range->end && start + size > range->start)
			return true;
	return false;
}

struct page_cache *page_cache_open(pid_t pid, size_t size_bytes)
{
	auto_fd int memory_fd = open_of_process(pid, "mem");
	auto_fd int pagemap_fd = open_of_process(pid, "pagemap");
	size_t most_bytes = MAX(quota_spare_bytes() / SPARE_PARTS, LEAST_BYTES);
	size_t slot_count = MAX(MIN(size_bytes, most_bytes) / PIECE_BYTES, 1);

	if (memory_fd < 0 || pagemap_fd < 0)
		return NULL;
	/* Use mmap(), because malloc might keep the memory after we free it. */
	u8 *bytes = mmap(NULL, slot_count * PIECE_BYTES, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (bytes == MAP_FAILED)
		return NULL;
	struct page_cache *cache =
		g_malloc0(sizeof(*cache) + slot_count * sizeof(struct cached_piece));

	cache->memory_fd = g_steal_fd(&memory_fd);
	cache->pagemap_fd = g_steal_fd(&pagemap_fd);
	cache->slot_count = slot_count;
	cache->bytes = bytes;
	cache->devices = device_ranges_of(pid);
	return cache;
}

void page_cache_close(struct page_cache *cache)
{
	if (!cache)
		return;
	munmap(cache->bytes, cache->slot_count * PIECE_BYTES);
	close(cache->memory_fd);
	close(cache->pagemap_fd);
	g_array_unref(cache->devices);
	g_free(cache);
}

static bool read_direct(const struct remote *self, u64 address, void *out, size_t size)
{
	const struct page_cache *cache = self->context;

	return !touches_device(cache, address, size) &&
	       pread(cache->memory_fd, out, size, (off_t)address) == (ssize_t)size;
}

static bool any_is_moving(const u64 *entries, u32 count)
{
	for (u32 i = 0; i < count; i++)
		if (pagemap_is_moving(entries[i]))
			return true;
	return false;
}

/*
 * Reads pagemap entries, and waits for pages that compaction is migrating. Such a page would look
 * absent, and everything reachable from it would be missed.
 */
static bool read_entries(struct page_cache *cache, u64 address, u64 *entries, u32 count)
{
	while (pagemap_read(cache->pagemap_fd, address, entries, count)) {
		if (!any_is_moving(entries, count) || cache->move_waits == MAX_MOVE_WAITS)
			return true;
		cache->move_waits++;
		g_usleep(MOVE_WAIT_US);
	}
	return false;
}

/* Reads each run of resident pages, and returns a bit for each page that it got. */
static u32 load_piece(struct page_cache *cache, u64 piece, u8 *out)
{
	u64 entries[PIECE_PAGES];
	u32 page_flags = 0;

	if (!read_entries(cache, piece * PIECE_BYTES, entries, PIECE_PAGES))
		return 0;
	for (size_t first = 0, end; first < PIECE_PAGES; first = end + 1) {
		for (end = first;
		     end < PIECE_PAGES && entries[end] & PAGEMAP_PRESENT &&
		     !touches_device(cache, piece * PIECE_BYTES + end * PAGE_BYTES, PAGE_BYTES);)
			end++;
		if (end == first)
			continue;
		ssize_t got = pread(cache->memory_fd, out + first * PAGE_BYTES,
				    (end - first) * PAGE_BYTES,
				    (off_t)(piece * PIECE_BYTES + first * PAGE_BYTES));

		if (got > 0)
			page_flags |= ((1U << got / PAGE_BYTES) - 1) << first;
	}
	return page_flags;
}

static bool is_present(struct page_cache *cache, u64 address)
{
	u64 entry;

	return read_entries(cache, address, &entry, 1) && entry & PAGEMAP_PRESENT;
}

static bool read_resident(const struct remote *self, u64 address, void *out, size_t size)
{
	struct page_cache *cache = self->context;

	while (size) {
		u64 piece = address / PIECE_BYTES, offset = address % PIECE_BYTES;
		size_t index = piece % cache->slot_count;
		size_t part = MIN(size, PAGE_BYTES - offset % PAGE_BYTES);
		struct cached_piece *slot = &cache->slots[index];
		u8 *bytes = cache->bytes + index * PIECE_BYTES;

		if (!piece)
			return false;
		if (cache->is_fresh) {
			if (!is_present(cache, address) || !read_direct(self, address, out, part))
				return false;
		} else {
			if (slot->piece != piece)
				*slot = (struct cached_piece){piece,
							      load_piece(cache, piece, bytes)};
			if (!(slot->page_flags >> offset / PAGE_BYTES & 1))
				return false;
			memcpy(out, bytes + offset, part);
		}
		out = (u8 *)out + part;
		address += part;
		size -= part;
	}
	return true;
}

void page_cache_keep_fresh(struct page_cache *cache, bool is_on)
{
	cache->is_fresh = is_on;
	memset(cache->slots, 0, cache->slot_count * sizeof(cache->slots[0]));
}

struct remote page_cache_resident(struct page_cache *cache)
{
	return (struct remote){.read = read_resident, .context = cache};
}

struct remote page_cache_direct(struct page_cache *cache)
{
	return (struct remote){.read = read_direct, .context = cache};
}
