/* Scans the pages of each family of processes, as often as is cheap. */
#include "base/clock.h"
#include "base/log.h"
#include "runtime/glibc/arenas.h"
#include "collect/watched.h"

/* A scan holds the target's address-space lock too, so it gets this part of the budget. */
#define SCAN_SHARE 0.5
#define DEFAULT_BUDGET_PCT 5.0
/* Reclaim and swap change what is resident with no event. */
#define IDLE_RESCAN_NS (30 * NS_PER_S)
#define SURVEY_AT_BYTES (4 * MIB)
#define MANY_SHARED_BYTES ((s64)MIB)

void residence_clear(struct residence *residence)
{
	g_clear_pointer(&residence->trimmable, g_array_unref);
	g_clear_pointer(&residence->untrimmable, g_array_unref);
}

static void find_arena(struct tracked *process, u64 now_ns)
{
	const struct module *allocator = image_allocator(process->image);
	struct residence *residence = &process->residence;
	struct proc_maps maps;

	if (!allocator || members_heap_is_opaque(process) || now_ns < residence->arena_due_ns ||
	    proc_read_maps(process->pid, &maps))
		return;
	residence->arena_due_ns = now_ns + NS_PER_S;
	array_for_each(const struct mapped_code, mapped, process->image->code) {
		const struct proc_mapping *mapping = proc_maps_find(&maps, mapped->start);

		if (mapped->module == allocator && mapping && !residence->main_arena)
			residence->main_arena =
				glibc_arenas_find(&process->image->memory, &maps, mapping->path);
	}
	proc_maps_clear(&maps);
}

/* A walk that fails leaves the last one's answer. */
static void walk_heap(struct tracked *process, u64 now_ns)
{
	struct residence *residence = &process->residence;
	g_autoptr(GArray) trimmable = array_new(struct address_range);
	g_autoptr(GArray) untrimmable = array_new(struct address_range);

	if (!residence->main_arena)
		find_arena(process, now_ns);
	if (!residence->main_arena ||
	    glibc_arenas_walk(&process->image->memory, residence->main_arena, trimmable,
			      untrimmable))
		return;
	residence_clear(residence);
	residence->trimmable = g_steal_pointer(&trimmable);
	residence->untrimmable = g_steal_pointer(&untrimmable);
}

static const struct pages *parent_pages(const GPtrArray *family, const struct tracked *process)
{
	for (u32 i = 0; i < family->len; i++) {
		const struct tracked *relative = family->pdata[i];

		if (relative->serial == process->parent_serial)
			return relative->pages;
	}
	return NULL;
}

/* Returns false if the process has gone. */
static bool scan_process(struct tracker *tracker, struct tracked *process, struct page_scan scan)
{
	struct residence *residence = &process->residence;
	auto_fd int fd = pagemap_open(proc_live_thread(process->pid));
	struct proc_maps maps;
	struct memory_usage usage;
	struct page_tally tally;
	bool missed_faults = governor_fault_gap_ns(tracker->governor) > residence->scanned_ns;
	bool missed_calls = process->space.has_gap;
	bool surveys = residence->needs_baseline || residence->needs_survey || missed_faults ||
		       missed_calls || pages_want_survey(process->pages);

	if (fd < 0 || (surveys && proc_read_maps(process->pid, &maps)))
		return false;

	walk_heap(process, scan.now_ns);
	if (residence->needs_baseline || missed_calls)
		space_read(process);
	if (missed_calls && !missed_faults)
		pages_tell_mappings(process->pages);
	scan.pagemap_fd = fd;
	scan.trimmable = residence->trimmable;
	scan.untrimmable = residence->untrimmable;
	scan.survey = surveys ? &maps : NULL;
	scan.is_baseline = residence->needs_baseline;
	bool alive =
		pages_scan(process->pages, &scan, &tally) && !proc_read_usage(process->pid, &usage);

	if (surveys)
		proc_maps_clear(&maps);
	if (!alive)
		return false;
	if (llabs(usage.shared_bytes - residence->usage.shared_bytes) >= MANY_SHARED_BYTES)
		tracker->shares_settle_ns = MAX(tracker->shares_settle_ns, scan.now_ns);
	residence->usage = usage;
	residence->tally = tally;
	residence->scanned_ns = scan.now_ns;
	residence->private_rss_bytes = process->status.private_rss_bytes;
	if (!residence->known && (residence->needs_baseline || process->parent_serial))
		residence->first_heap_bytes = tally.bytes[MEMORY_HEAP];
	residence->known = true;
	residence->changed = residence->needs_survey = false;
	return true;
}

typedef bool scan_reason(const struct tracked *process, u64 now_ns);

static bool is_new(const struct tracked *process, u64 now_ns G_GNUC_UNUSED)
{
	return process->residence.needs_baseline;
}

static bool is_active(const struct tracked *process, u64 now_ns)
{
	const struct residence *residence = &process->residence;
	const struct family *family = process->family;

	return !residence->known || residence->changed || residence->needs_survey ||
	       (family->scanned_ns <= family->settles_ns && now_ns > family->settles_ns) ||
	       llabs(process->status.private_rss_bytes - residence->private_rss_bytes) >=
		       (s64)CHUNK_BYTES ||
	       now_ns > residence->scanned_ns + IDLE_RESCAN_NS;
}

/* Its part of a page changes, with no event of its own, as others map that page or let it go. */
static bool shares_with_strangers(const struct tracked *process, u64 now_ns)
{
	return process->residence.scanned_ns < now_ns &&
	       (process->residence.usage.shared_bytes >= MANY_SHARED_BYTES ||
		llabs(process->family->correction_bytes) >= 8 * MANY_SHARED_BYTES);
}

/* Relatives are scanned together, so that a frame that they share is counted once. */
static void scan_family(struct tracker *tracker, const GPtrArray *family, scan_reason *needs_scan,
			u64 now_ns)
{
	g_autoptr(GPtrArray) scanned = g_ptr_array_new();
	struct table claimed = TABLE_OF(u64);
	bool active = false;

	for (u32 i = 0; i < family->len; i++)
		active |= needs_scan(family->pdata[i], now_ns);
	for (u32 i = 0; active && i < family->len; i++) {
		struct page_scan scan = {.frames = &tracker->frames,
					 .claimed = &claimed,
					 .parent = parent_pages(family, family->pdata[i]),
					 .now_ns = now_ns};

		if (scan_process(tracker, family->pdata[i], scan))
			g_ptr_array_add(scanned, family->pdata[i]);
	}
	if (scanned->len)
		account_count(tracker, scanned, now_ns);
	table_clear(&claimed);
}

static void scan_all(struct tracker *tracker, scan_reason *needs_scan, u64 now_ns)
{
	g_autoptr(GHashTable) families =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
	GHashTableIter each;

	for_each_tracked(process, tracker) {
		void *key = process->family;

		/* A command that has not been started yet is still a copy of ourselves. */
		if (process->exited_ns || !process->image->code->len)
			continue;
		if (!g_hash_table_contains(families, key))
			g_hash_table_insert(families, key, g_ptr_array_new());
		g_ptr_array_add(g_hash_table_lookup(families, key), process);
	}
	g_hash_table_iter_init(&each, families);
	for (void *family; g_hash_table_iter_next(&each, NULL, &family);)
		scan_family(tracker, family, needs_scan, now_ns);
}

/* Pages can come with no fault that we see: pinned by a driver, or after mlockall(). */
static void plan_survey(struct tracker *tracker, u64 now_ns, u64 pause_ns)
{
	struct account account;

	account_describe(tracker, false, &account);
	if (now_ns < tracker->survey_due_ns ||
	    account.unexplained_bytes < MAX(SURVEY_AT_BYTES, account.growth_bytes / 25))
		return;
	tracker->survey_due_ns = now_ns + MAX(4 * pause_ns, NS_PER_S);
	for_each_tracked(process, tracker)
		process->residence.needs_survey = true;
}

void residence_measure_newcomers(struct tracker *tracker)
{
	if (tracker->has_newcomers)
		scan_all(tracker, is_new, monotonic_ns());
	tracker->has_newcomers = false;
}

void residence_update(struct tracker *tracker, u64 now_ns, bool force)
{
	account_correct(tracker);
	if (!tracker_has(tracker, LAYER_PAGES) || (now_ns < tracker->scan_due_ns && !force))
		return;
	double budget_pct = MIN(tracker->options.max_overhead_pct ?: DEFAULT_BUDGET_PCT,
				4 * DEFAULT_BUDGET_PCT);
	u64 cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	scan_all(tracker, is_active, now_ns);
	if (tracker->shares_settle_ns)
		scan_all(tracker, shares_with_strangers, now_ns);
	if (now_ns >= tracker->shares_settle_ns)
		tracker->shares_settle_ns = 0;
	cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	u64 pause_ns = (u64)((double)cpu_ns * 100 / (budget_pct * SCAN_SHARE));

	log_debug("scanned pages in %.1f ms", (double)cpu_ns / NS_PER_MS);
	tracker->scan_due_ns = now_ns + pause_ns;
	plan_survey(tracker, now_ns, pause_ns);
}
