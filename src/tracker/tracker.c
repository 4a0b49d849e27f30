/* Keeps the tracker's list of processes, and applies the facts that concern several of them. */
#include "tracker/tracker.h"

#include "tracker/oom_history.h"

/* Processes that exit within this time of the last exit are included in the final report. */
#define LINGER_NS (NS_PER_S / 2)

struct tracker *tracker_open(const struct tracker_options *options)
{
	struct tracker *tracker = g_new0(struct tracker, 1);

	tracker->options = *options;
	tracker->processes = g_ptr_array_new_with_free_func((GDestroyNotify)tracked_process_close);
	tracker->by_serial = g_hash_table_new(NULL, NULL);
	tracker->incidents = incidents_new();
	return tracker;
}

void tracker_close(struct tracker *tracker)
{
	if (!tracker)
		return;
	g_array_unref(tracker->incidents);
	g_hash_table_unref(tracker->by_serial);
	g_ptr_array_unref(tracker->processes);
	g_free(tracker);
}

const struct tracked_process *tracker_process(const struct tracker *tracker, u32 serial)
{
	return g_hash_table_lookup(tracker->by_serial, GUINT_TO_POINTER(serial));
}

static struct tracked_process *find(struct tracker *tracker, u32 serial)
{
	if (!tracker->last_found || tracker->last_found->serial != serial)
		tracker->last_found =
			g_hash_table_lookup(tracker->by_serial, GUINT_TO_POINTER(serial));
	return tracker->last_found;
}

u32 tracker_live_count(const struct tracker *tracker)
{
	u32 count = 0;

	for_each_process(process, tracker->processes)
		count += !process->exited_ns;
	return count;
}

u64 tracker_expiry_ns(const struct tracker *tracker, u64 now_ns)
{
	u64 last_exit_ns = 0;

	for_each_process(process, tracker->processes)
		last_exit_ns = MAX(last_exit_ns, process->exited_ns);
	bool goes_on = tracker->options.follows_cgroup || tracker_live_count(tracker);

	return MAX(goes_on ? now_ns : last_exit_ns, LINGER_NS) - LINGER_NS;
}

static void add_process(struct tracker *tracker, const struct fact *fact)
{
	struct tracked_process *process =
		tracked_process_open(&tracker->options, fact->arrival.pid, fact->serial,
				     find(tracker, fact->arrival.parent_serial));

	g_ptr_array_add(tracker->processes, process);
	g_hash_table_insert(tracker->by_serial, GUINT_TO_POINTER(fact->serial), process);
}

static void remove_process(struct tracker *tracker, struct tracked_process *process)
{
	tracker->last_found = NULL;
	g_hash_table_remove(tracker->by_serial, GUINT_TO_POINTER(process->serial));
	g_ptr_array_remove(tracker->processes, process);
}

static void take_newcomer(struct tracker *tracker, struct tracked_process *process,
			  u32 parent_serial)
{
	const struct tracked_process *parent = find(tracker, parent_serial);

	if (parent)
		tracked_process_adopt(process, parent);
	process->residence.needs_baseline = true;
	process->residence.joined_late = tracker->start_ns;
}

static const struct pages *pages_of_parent(const GPtrArray *scanned,
					   const struct tracked_process *process)
{
	for_each_process(elder, scanned)
		if (elder->serial == process->parent_serial)
			return elder->pages;
	return NULL;
}

/* Processes related by fork are scanned together, so that a shared page frame is counted once. */
static void take_scans(struct tracker *tracker, const GArray *scans, u64 now_ns)
{
	g_autoptr(GPtrArray) scanned = g_ptr_array_new();
	struct table claimed = TABLE_OF(u64);

	array_for_each(const struct process_scan, scan, scans) {
		struct tracked_process *process = find(tracker, scan->serial);

		if (!process || !process->pages)
			continue;
		struct page_scan pages = {scan->regions, &claimed,
					  pages_of_parent(scanned, process),
					  process->residence.needs_baseline, now_ns};

		if (scan->missed_calls)
			pages_tell_mappings(process->pages);
		account_note_scan(process, scan, pages_scan(process->pages, &pages));
		g_ptr_array_add(scanned, process);
	}
	if (scanned->len)
		account_count(&tracker->baseline, scanned, now_ns);
	table_clear(&claimed);
}

static void drop_blocks(struct tracked_process *process)
{
	allocations_begin_batch(process->allocations);
	for (int source = 0; source < BLOCK_SOURCE_COUNT; source++) {
		tracked_process_end_steps(process, source, false, 0);
		if (process->sources[source].generation)
			allocations_remove_all(process->allocations, pool_of_source(source));
	}
}

static void apply_to_all(struct tracker *tracker, const struct fact *fact)
{
	switch (fact->kind) {
	case FACT_ATTACHED:
		tracker->start_ns = fact->time_ns;
		break;
	case FACT_SAMPLED:
		for_each_process(process, tracker->processes) {
			allocations_restart_floors(process->allocations);
			if (process->host_steps)
				host_steps_update(process->host_steps, fact->time_ns);
		}
		break;
	case FACT_SCAN:
		take_scans(tracker, fact->scans, fact->time_ns);
		break;
	case FACT_SCANS_SETTLED:
		account_correct(&tracker->baseline, tracker->processes);
		break;
	case FACT_BLOCKS_LOST:
		for_each_process(process, tracker->processes)
			drop_blocks(process);
		break;
	case FACT_BLOCKS_RESTORED:
		for_each_process(process, tracker->processes)
			allocations_end_batch(process->allocations, fact->time_ns);
		break;
	default:
		add_process(tracker, fact);
	}
}

static void apply_to_one(struct tracker *tracker, struct tracked_process *process,
			 const struct fact *fact)
{
	switch (fact->kind) {
	case FACT_FOUND_RUNNING:
		take_newcomer(tracker, process, fact->arrival.parent_serial);
		break;
	case FACT_FORKING:
		account_unsettle(process, fact->time_ns);
		break;
	case FACT_EXITED:
		process->exited_ns = fact->time_ns;
		for (int source = 0; source < BLOCK_SOURCE_COUNT; source++)
			tracked_process_end_steps(process, source, true, fact->time_ns);
		account_leave(tracker->processes, process);
		break;
	case FACT_REMOVED:
		remove_process(tracker, process);
		break;
	case FACT_OOM_KILL:
		incidents_add_kill(tracker->incidents, process, fact->own_bytes,
				   tracker_elapsed_s(tracker, fact->time_ns));
		break;
	case FACT_GPU_OOM:
		incidents_add_gpu_oom(tracker->incidents, process, fact->gpu_oom,
				      tracker_elapsed_s(tracker, fact->time_ns));
		break;
	default:
		tracked_process_apply(process, fact);
	}
}

void tracker_apply(struct tracker *tracker, const struct fact *fact)
{
	if (fact->kind <= FACT_ARRIVED)
		apply_to_all(tracker, fact);
	else if (find(tracker, fact->serial))
		apply_to_one(tracker, tracker->last_found, fact);
}

void tracker_evict_stacks(struct tracker *tracker)
{
	for_each_process(process, tracker->processes)
		tracked_process_evict_stacks(process);
}
