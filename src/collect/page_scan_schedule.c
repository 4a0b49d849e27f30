/*
 * Schedules page scans within the slowdown budget. A family (processes related by fork, which may
 * share pages) is scanned together.
 */
#include "collect/page_scan_schedule.h"

#include "base/clock.h"
#include "base/log.h"
#include "collect/page_reader.h"

/* If no CPU is idle, a scan slows the target too, so scans get this fraction of the budget. */
#define BUDGET_PART 0.5
#define DEFAULT_BUDGET_PCT 5.0
/* Even an idle process is scanned this often, since reclaim and swap send no event. */
#define IDLE_RESCAN_NS (30 * NS_PER_S)
/*
 * A process on standby is scanned this often, and only if it may be copying shared pages, since no
 * counter shows copy-on-write.
 */
#define STANDBY_RESCAN_NS (60 * NS_PER_S)
#define STANDBY_SHARED_BYTES ((s64)(16 * MIB))
#define SURVEY_AT_BYTES (4 * MIB)
#define MANY_SHARED_BYTES ((s64)MIB)

void scans_open(struct scans *scans, struct members *members)
{
	*scans = (struct scans){.members = members};
	frames_open(&scans->frames);
}

void scans_close(struct scans *scans)
{
	frames_close(&scans->frames);
}

typedef bool scan_reason(const struct watched *process, u64 now_ns);

static bool is_new(const struct watched *process, u64 now_ns G_GNUC_UNUSED)
{
	return process->tracker->residence.needs_baseline;
}

static bool may_copy_pages(const struct watched *process)
{
	const struct memory_usage *usage = &process->tracker->residence.usage;

	return usage->anonymous_bytes - (usage->resident_bytes - usage->shared_bytes) >=
	       STANDBY_SHARED_BYTES;
}

static bool is_active(const struct watched *process, u64 now_ns)
{
	const struct scan_plan *plan = &process->scan;
	const struct family *family = process->tracker->family;

	if (process->on_standby)
		return !process->tracker->residence.known ||
		       (may_copy_pages(process) && now_ns > plan->scanned_ns + STANDBY_RESCAN_NS);
	/* Without the page fault hook, only a scan shows a copy-on-write. */
	if (!resources_has_probes(process->resources) && may_copy_pages(process))
		return true;
	return !process->tracker->residence.known || plan->changed || plan->needs_survey ||
	       (family->scanned_ns <= family->settles_ns && now_ns > family->settles_ns) ||
	       llabs(process->status.private_rss_bytes - plan->private_rss_bytes) >=
		       (s64)CHUNK_BYTES ||
	       now_ns > plan->scanned_ns + IDLE_RESCAN_NS;
}

/* A process's share of a page changes, without any event, as other processes map or unmap it. */
static bool shares_outside_family(const struct watched *process, u64 now_ns)
{
	return !process->on_standby && process->scan.scanned_ns < now_ns &&
	       (process->tracker->residence.usage.shared_bytes >= MANY_SHARED_BYTES ||
		llabs(process->tracker->family->correction_bytes) >= 8 * MANY_SHARED_BYTES);
}

/*
 * Processes related by fork are scanned together, so that a page that they share is counted once.
 */
static void scan_family(struct scans *scans, const GPtrArray *family, scan_reason *needs_scan,
			u64 now_ns)
{
	g_autoptr(GArray) found = array_new(struct process_scan);
	struct process_scan scan;
	bool is_needed = false;

	for_each_watched(process, family)
		is_needed |= needs_scan(process, now_ns);
	if (!is_needed)
		return;
	for_each_watched(process, family) {
		if (!page_reader_scan(process, &scans->frames, now_ns, &scan))
			continue;
		g_array_append_val(found, scan);
		if (llabs(scan.usage.shared_bytes -
			  process->tracker->residence.usage.shared_bytes) >= MANY_SHARED_BYTES)
			scans->sharing_changed_ns = now_ns;
	}
	tracker_apply(scans->members->resources->tracker,
		      &(struct fact){FACT_SCAN, .time_ns = now_ns, .scans = found});
	array_for_each(struct process_scan, done, found)
		g_array_unref(done->regions);
}

static bool can_be_scanned(const struct watched *process)
{
	/* A command that we launch is still a copy of this tool until its exec. */
	return !process->tracker->exited_ns && process->image->code->len;
}

static bool is_any_due(const struct scans *scans, scan_reason *needs_scan, u64 now_ns)
{
	for_each_watched(process, scans->members->all)
		if (can_be_scanned(process) && needs_scan(process, now_ns))
			return true;
	return false;
}

static void scan_all(struct scans *scans, scan_reason *needs_scan, u64 now_ns)
{
	if (!is_any_due(scans, needs_scan, now_ns))
		return;
	g_autoptr(GHashTable) families =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
	GHashTableIter each;

	for_each_watched(process, scans->members->all) {
		void *key = process->tracker->family;

		if (!can_be_scanned(process))
			continue;
		if (!g_hash_table_contains(families, key))
			g_hash_table_insert(families, key, g_ptr_array_new());
		g_ptr_array_add(g_hash_table_lookup(families, key), process);
	}
	g_hash_table_iter_init(&each, families);
	for (void *family; g_hash_table_iter_next(&each, NULL, &family);)
		scan_family(scans, family, needs_scan, now_ns);
}

/*
 * Schedules a scan of whole address spaces (a survey) if too much growth is unexplained. Pages can
 * appear without a fault that we see: when a driver pins them, or after mlockall().
 */
static void plan_survey(struct scans *scans, u64 now_ns, u64 pause_ns)
{
	const struct tracker *tracker = scans->members->resources->tracker;
	struct account account =
		account_describe(&tracker->options, &tracker->baseline, tracker->processes, false);

	if (now_ns < scans->survey_due_ns ||
	    account.unexplained_bytes < MAX(SURVEY_AT_BYTES, account.growth_bytes / 25))
		return;
	scans->survey_due_ns = now_ns + MAX(4 * pause_ns, NS_PER_S);
	for_each_watched(process, scans->members->all)
		process->scan.needs_survey |= !process->on_standby;
}

void scans_measure_newcomers(struct scans *scans)
{
	if (scans->members->has_newcomers)
		scan_all(scans, is_new, monotonic_ns());
	scans->members->has_newcomers = false;
}

void scans_update(struct scans *scans, u64 now_ns, bool force)
{
	const struct resources *resources = scans->members->resources;

	tracker_apply(resources->tracker, &(struct fact){.kind = FACT_SCANS_SETTLED});
	if (!resources_has(resources, LAYER_PAGES) || (now_ns < scans->due_ns && !force))
		return;
	double budget_pct = MIN(resources_costs(resources).limit_pct ?: DEFAULT_BUDGET_PCT,
				4 * DEFAULT_BUDGET_PCT);
	u64 cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	scan_all(scans, is_active, now_ns);
	if (scans->sharers_scanned_ns <
	    MAX(scans->members->settles_ns, scans->sharing_changed_ns)) {
		scan_all(scans, shares_outside_family, now_ns);
		scans->sharers_scanned_ns = now_ns;
	}
	cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	u64 pause_ns = (u64)((double)cpu_ns * 100 / (budget_pct * BUDGET_PART));

	log_debug("scanned pages in %.1f ms", (double)cpu_ns / NS_PER_MS);
	scans->due_ns = now_ns + pause_ns;
	plan_survey(scans, now_ns, pause_ns);
}
