/* Serves small reads of a target's memory from a few large ones. */
#include "target/memory_read_cache.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/memory_quota.h"
#include "target/pagemap.h"
#include "target/proc.h"

/* When pages are read in order, this many are read with one system call. */
#define READ_AHEAD_PAGES 8
/* Whether pages are resident is asked for an aligned group of this many at once. */
#define GROUP_PAGES 32

/* A cache takes at most 1/SPARE_PARTS of our spare memory, but that cap is at least LEAST_BYTES. */
#define SPARE_PARTS 8
#define LEAST_BYTES ((s64)(256 * KIB))

/*
 * The kernel migrates a page within milliseconds. A cache waits for that in steps of MOVE_WAIT_US,
 * at most MAX_MOVE_WAITS times in its life.
 */
#define MOVE_WAIT_US 1000
#define MAX_MOVE_WAITS 2000

struct cached_page {
	u64 page : 63; /* its address divided by the page size; page 0 is never mapped */
	u64 was_read : 1;
};

/* The group of pages that was asked about last. */
struct page_group {
	u64 first_page;
	u32 readable; /* a bit for each page */
};

struct page_cache {
	int memory_fd, pagemap_fd;
	size_t slot_count; /* a power of two */
	u32 page_bits;
	bool is_fresh;
	u32 move_waits;
	u64 next_page; /* the page after those that were read last */
	struct page_group group;
	u8 *bytes;
	GArray *devices; /* struct address_range: the mappings of devices, which are never read */
	struct cached_page slots[];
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
	size_t slot_count = (size_t)1
			    << (g_bit_storage(MIN(size_bytes, most_bytes) / PAGE_BYTES) - 1);

	if (memory_fd < 0 || pagemap_fd < 0)
		return NULL;
	/* Use mmap(), because malloc might keep the memory after we free it. */
	u8 *bytes = mmap(NULL, slot_count * PAGE_BYTES, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (bytes == MAP_FAILED)
		return NULL;
	struct page_cache *cache =
		g_malloc0(sizeof(*cache) + slot_count * sizeof(struct cached_page));

	cache->memory_fd = g_steal_fd(&memory_fd);
	cache->pagemap_fd = g_steal_fd(&pagemap_fd);
	cache->slot_count = slot_count;
	cache->page_bits = g_bit_storage(PAGE_BYTES) - 1;
	cache->bytes = bytes;
	cache->devices = device_ranges_of(pid);
	return cache;
}

void page_cache_close(struct page_cache *cache)
{
	if (!cache)
		return;
	munmap(cache->bytes, cache->slot_count * PAGE_BYTES);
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

/*
 * Returns a bit for each page from `page` to the end of its group, set if that page may be read.
 * Only the last group is remembered, so the answer is recent. The kernel's work grows with the
 * number of pages, so the first read in a group asks only about its own page.
 */
static u32 readable_from(struct page_cache *cache, u64 page)
{
	struct page_group *group = &cache->group;
	u64 first_page = page - page % GROUP_PAGES, entries[GROUP_PAGES];

	if (group->first_page == first_page && group->readable >> page % GROUP_PAGES & 1)
		return group->readable >> page % GROUP_PAGES;
	bool is_next = group->first_page == first_page || page == cache->next_page;
	u32 first = page % GROUP_PAGES, end = is_next ? GROUP_PAGES : first + 1;

	*group = (struct page_group){.first_page = first_page};
	if (!read_entries(cache, page * PAGE_BYTES, &entries[first], end - first))
		return 0;
	bool has_device = touches_device(cache, first_page * PAGE_BYTES, GROUP_PAGES * PAGE_BYTES);

	for (u32 i = first; i < end; i++)
		if (entries[i] & PAGEMAP_PRESENT &&
		    !(has_device &&
		      touches_device(cache, (first_page + i) * PAGE_BYTES, PAGE_BYTES)))
			group->readable |= 1U << i;
	return group->readable >> first;
}

static void load_page(struct page_cache *cache, u64 page)
{
	size_t index = page & (cache->slot_count - 1), count = 0;
	size_t most =
		page == cache->next_page ? MIN(READ_AHEAD_PAGES, cache->slot_count - index) : 1;

	/* A page that is in the cache stays as it was, so that its reads agree with each other. */
	for (u32 readable = readable_from(cache, page);
	     count < most && readable >> count & 1 &&
	     cache->slots[index + count].page != page + count;)
		count++;
	ssize_t got = count ? pread(cache->memory_fd, cache->bytes + index * PAGE_BYTES,
				    count * PAGE_BYTES, (off_t)(page * PAGE_BYTES))
			    : 0;

	cache->slots[index] = (struct cached_page){page, false};
	for (size_t i = 0; got > 0 && i < (size_t)got / PAGE_BYTES; i++)
		cache->slots[index + i] = (struct cached_page){page + i, true};
	cache->next_page = page + MAX(count, 1);
}

static bool read_uncached(const struct remote *self, u64 address, void *out, size_t size)
{
	u64 entry;

	return read_entries(self->context, address, &entry, 1) && entry & PAGEMAP_PRESENT &&
	       read_direct(self, address, out, size);
}

static bool read_within_page(const struct remote *self, u64 address, void *out, size_t size)
{
	struct page_cache *cache = self->context;
	u64 page = address >> cache->page_bits;
	const struct cached_page *slot = &cache->slots[page & (cache->slot_count - 1)];
	const u8 *bytes = cache->bytes + (address & ((cache->slot_count << cache->page_bits) - 1));

	if (cache->is_fresh)
		return read_uncached(self, address, out, size);
	if (slot->page != page)
		load_page(cache, page);
	if (!slot->was_read)
		return false;
	/* Most reads are of one word, which is much faster to copy when its size is a constant. */
	if (size == sizeof(u64))
		memcpy(out, bytes, sizeof(u64));
	else
		memmove(out, bytes, size);
	return true;
}

static bool read_resident(const struct remote *self, u64 address, void *out, size_t size)
{
	size_t page_bytes = (size_t)1 << ((const struct page_cache *)self->context)->page_bits;

	while (size) {
		size_t part = MIN(size, page_bytes - (address & (page_bytes - 1)));

		if (!read_within_page(self, address, out, part))
			return false;
		out = (u8 *)out + part;
		address += part;
		size -= part;
	}
	return true;
}

void page_cache_keep_fresh(struct page_cache *cache, bool is_on)
{
	cache->is_fresh = is_on;
	cache->group.readable = 0;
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
