/*
 * Reads, for each sampled page, whether it is populated, how many processes share it, and whether
 * the allocator holds it as free memory. A scan covers the regions that the tracker knows. A
 * *survey* also looks for new regions.
 */
#include "collect/page_reader.h"

#include "collect/address_space.h"
#include "runtime/glibc/arenas.h"

#define REGION_PAGES (REGION_BYTES / PAGE_BYTES)
/* Above this RSS, reading smaps_rollup would block the process for over 4 ms. */
#define MAX_ROLLUP_BYTES ((s64)(256 * MIB))

static void find_arena(struct watched *process, u64 now_ns)
{
	const struct module *allocator = image_allocator(process->image);
	struct scan_plan *plan = &process->scan;
	struct proc_maps maps;

	if (!allocator || watched_heap_is_opaque(process) || now_ns < plan->arena_due_ns ||
	    proc_read_maps(process->pid, &maps))
		return;
	plan->arena_due_ns = now_ns + NS_PER_S;
	array_for_each(const struct mapped_code, mapped, process->image->code) {
		const struct proc_mapping *mapping = proc_maps_find(&maps, mapped->start);

		if (mapped->module == allocator && mapping && !plan->main_arena)
			plan->main_arena =
				glibc_arenas_find(&process->image->memory, &maps, mapping->path);
	}
	proc_maps_clear(&maps);
}

/* Finds the free ranges in glibc's heap. If the walk fails, the previous result is kept. */
static void walk_heap(struct watched *process, u64 now_ns)
{
	struct scan_plan *plan = &process->scan;
	g_autoptr(GArray) trimmable = array_new(struct address_range);
	g_autoptr(GArray) untrimmable = array_new(struct address_range);

	if (!plan->main_arena)
		find_arena(process, now_ns);
	if (!plan->main_arena ||
	    glibc_arenas_walk(&process->image->memory, plan->main_arena, trimmable, untrimmable))
		return;
	g_clear_pointer(&plan->trimmable, g_array_unref);
	g_clear_pointer(&plan->untrimmable, g_array_unref);
	plan->trimmable = g_steal_pointer(&trimmable);
	plan->untrimmable = g_steal_pointer(&untrimmable);
}

static int compare_with_range(const void *element, const void *key)
{
	const struct address_range *range = element;
	u64 address = *(const u64 *)key;

	return range->end <= address ? -1 : range->start > address;
}

static bool is_within(GArray *ranges, u64 address)
{
	return ranges && g_array_binary_search(ranges, &address, compare_with_range, NULL);
}

static struct page_state state_of(const struct watched *process, const struct page_frames *frames,
				  u64 address, u64 entry)
{
	if (!frames_is_memory(frames, entry))
		return (struct page_state){0};
	struct page_state page = {
		.frame = pagemap_frame(entry),
		.is_there = true,
		.is_anonymous = !(entry & PAGEMAP_NOT_ANONYMOUS),
		.is_exclusive = !!(entry & PAGEMAP_EXCLUSIVE),
		.is_trimmable = is_within(process->scan.trimmable, address),
	};

	page.is_freed = page.is_trimmable || is_within(process->scan.untrimmable, address);
	/* Counting sharers takes a system call, and the tracker needs it only for shared memory. */
	if (pages_kind_at(process->tracker->pages, address, page.is_anonymous) == MEMORY_SHARED)
		page.sharers = MIN(frames_sharers(frames, entry), UINT16_MAX);
	return page;
}

static void add_regions(u64 start, u64 end, void *starts)
{
	for (u64 first = start & ~(REGION_BYTES - 1); first < end; first += REGION_BYTES)
		table_put(starts, first + 1, NULL);
}

static bool survey(pid_t pid, int pagemap_fd, struct table *starts)
{
	struct proc_maps maps;

	if (proc_read_maps(pid, &maps))
		return false;
	/* Skip inaccessible mappings: a GPU's driver reserves terabytes that way. */
	array_for_each(const struct proc_mapping, mapping, maps.mappings)
		if ((mapping->readable || mapping->writable) && !(mapping->start >> 56))
			pagemap_each_populated(pagemap_fd, mapping->start, mapping->end,
					       add_regions, starts);
	proc_maps_clear(&maps);
	return true;
}

static bool read_regions(const struct watched *process, const struct page_frames *frames,
			 int pagemap_fd, const struct table *starts, GArray *regions)
{
	u64 entries[REGION_BYTES / SMALL_PAGE_BYTES];

	table_for_each(const u64, key, starts) {
		struct region_scan region = {.start = *key - 1};

		if (!pagemap_read(pagemap_fd, region.start, entries, REGION_PAGES))
			return false;
		for (u32 i = 0; i < REGION_SLOTS; i++) {
			u64 address = sampled_page(region.start + i * CHUNK_BYTES);

			region.pages[i] = state_of(process, frames, address,
						   entries[(address - region.start) / PAGE_BYTES]);
		}
		g_array_append_val(regions, region);
	}
	return true;
}

/*
 * A sampled page represents its 64 KiB chunk. Subtracts other processes' share of that chunk from
 * `usage`.
 */
static void divide_chunk(const struct watched *process, const struct page_frames *frames,
			 u64 address, struct page_state page, struct memory_usage *usage)
{
	if (!page.is_there || page.is_exclusive || !page.frame)
		return;
	u32 sharers = page.sharers ?: frames_sharers(frames, PAGEMAP_PRESENT | page.frame);
	s64 others_bytes = (s64)(CHUNK_BYTES - CHUNK_BYTES / sharers);
	enum memory_kind kind = pages_kind_at(process->tracker->pages, address, page.is_anonymous);

	*(kind == MEMORY_FILE ? &usage->file_bytes : &usage->resident_bytes) -= others_bytes;
	usage->shared_bytes -= kind == MEMORY_SHARED && !page.is_anonymous ? others_bytes : 0;
}

/*
 * Reads a process's proportional memory use. For a large process this uses its counters, which take
 * no lock, minus an estimate of other processes' share.
 */
static int read_usage(struct watched *process, const struct page_frames *frames,
		      const GArray *regions, struct memory_usage *out)
{
	struct proc_status status;
	int error = proc_read_status(process->pid, &status);

	if (error || !status.rss_bytes)
		return error ?: -ESRCH;
	process->status.private_rss_bytes = status.private_rss_bytes;
	/* The kernel leaves hugetlb pages out of its proportional sizes. */
	if (status.rss_bytes <= MAX_ROLLUP_BYTES && !status.hugetlb_bytes)
		return proc_read_usage(process->pid, out);
	*out = status.undivided;
	array_for_each(const struct region_scan, region, regions)
		for (u32 i = 0; i < REGION_SLOTS; i++)
			divide_chunk(process, frames, sampled_page(region->start + i * CHUNK_BYTES),
				     region->pages[i], out);
	out->file_bytes = MAX(out->file_bytes, 0);
	out->shared_bytes = MAX(out->shared_bytes, 0);
	out->resident_bytes = MAX(out->resident_bytes, out->shared_bytes);
	return 0;
}

bool page_reader_scan(struct watched *process, const struct page_frames *frames, u64 now_ns,
		      struct process_scan *out)
{
	const struct tracked_process *tracker = process->tracker;
	struct scan_plan *plan = &process->scan;
	auto_fd int fd = pagemap_open(proc_live_thread(process->pid));
	g_autoptr(GArray) regions = array_new(struct region_scan);
	struct table starts = TABLE_OF(u64);
	bool missed_faults = process->on_standby || plan->was_on_standby ||
			     !resources_has_probes(process->resources) ||
			     governor_fault_gap_ns(process->resources->governor) > plan->scanned_ns;
	bool missed_calls = process->space.has_gap;
	bool surveys = tracker->residence.needs_baseline || plan->needs_survey || missed_faults ||
		       missed_calls || pages_want_survey(tracker->pages);

	if (fd < 0)
		return false;
	walk_heap(process, now_ns);
	if (tracker->residence.needs_baseline || missed_calls)
		space_read(process);
	*out = (struct process_scan){tracker->serial, .walked_heap = plan->trimmable,
				     .missed_calls = missed_calls && !missed_faults};
	pages_list_regions(tracker->pages, &starts);
	bool is_alive = (!surveys || survey(process->pid, fd, &starts)) &&
			read_regions(process, frames, fd, &starts, regions) &&
			!read_usage(process, frames, regions, &out->usage);

	table_clear(&starts);
	if (!is_alive)
		return false;
	out->regions = g_steal_pointer(&regions);
	plan->scanned_ns = now_ns;
	plan->private_rss_bytes = process->status.private_rss_bytes;
	plan->changed = plan->needs_survey = false;
	plan->was_on_standby = process->on_standby;
	return true;
}
