/*
 * The account of host memory: what the watched processes hold now, less what they held when we
 * began to watch them.
 *
 * The measure is the kernel's Pss, which divides each page among the processes that map it. Its sum
 * over a family (processes related by fork) is right only if none of them forks, execs or exits
 * between the readings. So each scan counts a family in a way that such changes do not affect: all
 * pages of the oldest process, and for each other process only the page frames that no older one
 * has. The *correction* is the kernel's sum minus that count, measured the last time that no fork,
 * exec or exit was in progress.
 */
#include "tracker/host_memory_totals.h"

/*
 * After an exec or exit event, the kernel goes on tearing down the address space. Allow this long,
 * plus TEARDOWN_NS_PER_BYTE for each resident byte.
 */
#define TEARDOWN_NS NS_PER_S
#define TEARDOWN_NS_PER_BYTE 1

static void add_sums(struct sums *to, const struct sums *from)
{
	to->resident_bytes += from->resident_bytes;
	to->file_bytes += from->file_bytes;
	for (int kind = 0; kind < MEMORY_KIND_COUNT; kind++)
		to->kind_bytes[kind] += from->kind_bytes[kind];
}

void account_unsettle(const struct tracked_process *process, u64 now_ns)
{
	struct family *family = process->family;
	u64 settles_ns = now_ns + TEARDOWN_NS + process->status.rss_bytes * TEARDOWN_NS_PER_BYTE;

	family->settles_ns = MAX(family->settles_ns, settles_ns);
}

static struct tracked_process *eldest_of(const GPtrArray *all, const struct family *family)
{
	for_each_process(process, all)
		if (process->family == family && !process->exited_ns)
			return process;
	return NULL;
}

/* Adds the changes that events reported since the process's last scan, for the final report. */
static void add_unscanned_bytes(struct tracked_process *process)
{
	struct residence *residence = &process->residence;

	for (int kind = 0; process->pages && kind < MEMORY_KIND_COUNT; kind++) {
		s64 bytes = MAX(pages_unscanned_bytes(process->pages, kind),
				-residence->counted.kind_bytes[kind]);

		residence->counted.kind_bytes[kind] += bytes;
		residence->counted.resident_bytes += kind == MEMORY_FILE ? 0 : bytes;
		residence->usage.resident_bytes += kind == MEMORY_FILE ? 0 : bytes;
	}
}

void account_leave(const GPtrArray *all, struct tracked_process *process)
{
	struct tracked_process *heir = eldest_of(all, process->family);

	add_unscanned_bytes(process);
	account_unsettle(process, process->exited_ns);
	/* The oldest process's initial memory lives on in the children that it forked. */
	if (heir && heir->serial > process->serial) {
		add_sums(&heir->residence.brought, &process->residence.brought);
		heir->residence.awaits_correction |= process->residence.awaits_correction;
		process->residence.brought = (struct sums){0};
	}
}

/*
 * Memory that existed at attach stays in the global baseline, because freeing it is a real
 * decrease. A process that joined later has its own baseline, which is removed with it.
 */
static struct sums *baseline_of(struct sums *baseline, struct tracked_process *process)
{
	return process->residence.joined_late ? &process->residence.brought : baseline;
}

void account_note_scan(struct tracked_process *process, const struct process_scan *scan,
		       struct page_tally tally)
{
	struct residence *residence = &process->residence;

	if (!residence->known && (residence->needs_baseline || process->parent_serial))
		residence->first_heap_bytes = tally.bytes[MEMORY_HEAP];
	residence->known = true;
	residence->walked_heap = scan->walked_heap;
	residence->usage = scan->usage;
	residence->tally = tally;
}

static void count_process(struct residence *residence, bool is_eldest)
{
	const struct memory_usage *usage = &residence->usage;

	residence->counted = (struct sums){
		.resident_bytes =
			usage->shared_bytes +
			(is_eldest ? usage->anonymous_bytes : residence->tally.anonymous_bytes),
		.file_bytes = usage->file_bytes,
	};
	memcpy(residence->counted.kind_bytes, residence->tally.bytes,
	       sizeof(residence->tally.bytes));
}

void account_count(struct sums *baseline, const GPtrArray *scanned, u64 now_ns)
{
	struct family *family = ((struct tracked_process *)scanned->pdata[0])->family;
	s64 kernel_bytes = 0;

	family->counted = (struct sums){0};
	family->scanned_ns = now_ns;
	for (u32 i = 0; i < scanned->len; i++) {
		struct tracked_process *process = scanned->pdata[i];
		struct residence *residence = &process->residence;

		count_process(residence, i == 0);
		add_sums(&family->counted, &residence->counted);
		kernel_bytes += residence->usage.resident_bytes;
		if (residence->needs_baseline)
			add_sums(baseline_of(baseline, process), &residence->counted);
		residence->awaits_correction |= residence->needs_baseline;
		residence->needs_baseline = false;
	}
	family->next_correction_bytes = kernel_bytes - family->counted.resident_bytes;
}

void account_correct(struct sums *baseline, const GPtrArray *all)
{
	for_each_process(process, all) {
		struct family *family = process->family;

		if (process->exited_ns || !process->residence.awaits_correction ||
		    family->scanned_ns <= family->settles_ns)
			continue;
		/*
		 * A new process already shared pages with unwatched processes. That is not growth,
		 * so add it to the baseline.
		 */
		baseline_of(baseline, process)->resident_bytes +=
			family->next_correction_bytes - family->correction_bytes;
		family->correction_bytes = family->next_correction_bytes;
		process->residence.awaits_correction = false;
	}
	for_each_process(process, all)
		if (process->family->scanned_ns > process->family->settles_ns)
			process->family->correction_bytes = process->family->next_correction_bytes;
}

/*
 * Estimates freed heap memory when the allocator's free blocks were not walked: any heap growth
 * beyond the known live blocks is assumed to be free.
 */
static s64 guess_freed_bytes(const struct tracked_process *process)
{
	const struct residence *residence = &process->residence;
	const struct source_tracker *heap = &process->sources[SOURCE_HEAP];
	s64 growth_bytes = residence->counted.kind_bytes[MEMORY_HEAP] - residence->first_heap_bytes;

	if (residence->walked_heap || !heap->generation || heap->restarts)
		return 0;
	return MAX(growth_bytes - allocations_total(process->allocations, LAYER_HEAP), 0);
}

struct account account_describe(const struct tracker_options *options, const struct sums *baseline,
				const GPtrArray *all, bool with_exited)
{
	g_autoptr(GHashTable) families = g_hash_table_new(NULL, NULL);
	struct sums before = *baseline, now = {0};
	s64 growth[MEMORY_KIND_COUNT], committed_bytes = 0, guessed_bytes = 0;
	bool sees_all_blocks = !options->min_size_bytes && options->max_size_bytes == UINT64_MAX;

	for_each_process(process, all) {
		if (process->exited_ns && !with_exited)
			continue;
		bool is_first = g_hash_table_add(families, process->family);

		/*
		 * An exited process counts until the next scan, because processes related to it by
		 * fork may still have its pages.
		 */
		if (with_exited || is_first)
			add_sums(&now, with_exited ? &process->residence.counted
						   : &process->family->counted);
		now.resident_bytes += is_first ? process->family->correction_bytes : 0;
		now.resident_bytes += process->status.unscanned_bytes;
		add_sums(&before, &process->residence.brought);
		committed_bytes += process->status.committed_bytes;
		guessed_bytes += sees_all_blocks ? guess_freed_bytes(process) : 0;
	}
	for (int kind = 0; kind < MEMORY_KIND_COUNT; kind++)
		growth[kind] = now.kind_bytes[kind] - before.kind_bytes[kind];
	struct account account = {
		.known = options->layers & LAYER_BIT(LAYER_PAGES),
		.growth_bytes = now.resident_bytes - before.resident_bytes,
		.live_heap_bytes = growth[MEMORY_HEAP] - guessed_bytes,
		.freed_resident_bytes = growth[MEMORY_HEAP_FREED] + guessed_bytes,
		.python_arena_bytes = growth[MEMORY_PYTHON_ARENA],
		.own_mapping_bytes = growth[MEMORY_OWN_MAPPING] + growth[MEMORY_THREAD_STACK],
		.copy_on_write_bytes = growth[MEMORY_COPY_ON_WRITE],
		.shared_bytes = growth[MEMORY_SHARED],
		.file_cache_bytes = now.file_bytes - before.file_bytes,
		.before_attach_bytes = before.resident_bytes,
		.committed_bytes = committed_bytes,
	};

	account.unexplained_bytes = account.growth_bytes;
	for (int kind = 0; kind < MEMORY_KIND_COUNT; kind++)
		account.unexplained_bytes -= kind == MEMORY_FILE ? 0 : growth[kind];
	return account;
}
