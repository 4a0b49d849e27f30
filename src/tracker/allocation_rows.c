/* Turns the per-stack sums (holdings) of an allocation table into the rows of a snapshot. */
#include <math.h>

#include "tracker/allocations_private.h"

#define MAX_LISTED_BLOCKS 100000

static s64 whole_count(s64 milli_count)
{
	return (milli_count + 500) / 1000;
}

static struct row row_of(const struct allocations *allocations, const struct holding *holding,
			 pid_t pid)
{
	const struct owner *owner = &holding->owner;
	bool changed_since_peak = knows_own_peak(allocations, holding);

	return (struct row){
		.layer = owner->layer,
		.kind = owner->kind,
		.pid = pid,
		.device = owner->device,
		.stack = owner->trace->stack,
		.on_device = owner->on_device,
		.windowed = owner->windowed,
		.estimated = holding->estimated || owner->windowed || owner->layer == LAYER_PAGES ||
			     holding->held.variance > 0,
		.bytes = holding->held.bytes,
		.count = whole_count(holding->held.milli_count),
		.error_bytes = (s64)sqrt(MAX(holding->held.variance, 0)),
		.floor_bytes = MIN(holding->floor_bytes, holding->held.bytes),
		.peak_bytes = changed_since_peak ? holding->peak_bytes : holding->held.bytes,
		.peak_count = whole_count(changed_since_peak ? holding->peak_milli_count
							     : holding->held.milli_count),
	};
}

static void row_add(struct row *sum, const struct row *part)
{
	sum->estimated |= part->estimated;
	sum->bytes += part->bytes;
	sum->count += part->count;
	sum->error_bytes = (s64)error_of_sum((double)sum->error_bytes, (double)part->error_bytes);
	sum->floor_bytes += part->floor_bytes;
	sum->peak_bytes += part->peak_bytes;
	sum->peak_count += part->peak_count;
}

static bool is_reported(const struct allocations *allocations, const struct holding *holding)
{
	return !holding->owner.on_trial && !is_spent(allocations, holding);
}

void allocations_list_unnamed(const struct allocations *allocations, GPtrArray *traces)
{
	array_for_each(const struct holding, holding, allocations->holdings)
		if (is_reported(allocations, holding) && !holding->owner.trace->stack)
			g_ptr_array_add(traces, holding->owner.trace);
}

/*
 * Captured stacks that differ only within a source line are equal once symbolised, and so share a
 * row. Returns a new array that has, for each per-stack sum (holding), 1 + the index of its row, or
 * 0 if it has no row.
 */
static u32 *append_rows(const struct allocations *allocations, pid_t pid,
			bool (*accept)(const struct owner *, const void *), const void *context,
			GArray *rows)
{
	u32 *row_numbers = g_new0(u32, allocations->holdings->len);
	struct table by_stack = TABLE_OF(struct numbered);

	for (u32 number = NO_HOLDING + 1; number < allocations->holdings->len; number++) {
		const struct holding *holding = holding_at(allocations, number);
		bool added;

		if (!is_reported(allocations, holding) ||
		    (accept && !accept(&holding->owner, context)))
			continue;
		struct row row = row_of(allocations, holding, pid);
		struct numbered *entry =
			table_put(&by_stack, owner_key(&holding->owner, row.stack), &added);

		if (added) {
			entry->number = rows->len;
			g_array_append_val(rows, row);
		} else {
			row_add(&g_array_index(rows, struct row, entry->number), &row);
		}
		row_numbers[number] = entry->number + 1;
	}
	table_clear(&by_stack);
	return row_numbers;
}

static int larger_block_first(const void *left, const void *right)
{
	const struct block *a = left, *b = right;

	return a->size_bytes != b->size_bytes ? COMPARE(b->size_bytes, a->size_bytes)
					      : COMPARE(b->age_s, a->age_s);
}

static void keep_largest_blocks(struct snapshot *snapshot)
{
	g_array_sort(snapshot->blocks, larger_block_first);
	if (snapshot->blocks->len <= MAX_LISTED_BLOCKS)
		return;
	g_array_set_size(snapshot->blocks, MAX_LISTED_BLOCKS);
	snapshot_note(snapshot,
		      "only the %d largest blocks are listed; raise --min-size to see fewer",
		      MAX_LISTED_BLOCKS);
}

static void describe_pool(const struct allocations *allocations, enum pool pool,
			  const struct allocations_query *query, const u32 *row_numbers,
			  struct snapshot *snapshot)
{
	table_for_each(const struct live_block, block, &allocations->blocks[pool]) {
		u64 age_ns = query->now_ns - MIN(block->time_ns, query->now_ns);
		bool young = age_ns < query->older_ns;

		if (!young && !query->with_blocks)
			continue;
		u32 row_number = row_numbers[block->holding];

		if (!row_number)
			continue;
		struct row *row = &g_array_index(snapshot->rows, struct row, row_number - 1);

		if (young) {
			struct amount amount = allocations_weigh(allocations, pool, block);

			row->young_bytes += amount.bytes;
			row->young_count =
				MIN(row->young_count + whole_count(amount.milli_count), row->count);
			if (row->bytes && row->young_bytes == row->bytes)
				row->young_count = row->count;
			continue;
		}
		struct block listed = {row_number - 1, block->address, (s64)block->size_bytes,
				       (double)age_ns / NS_PER_S};

		g_array_append_val(snapshot->blocks, listed);
		if (snapshot->blocks->len >= 2 * MAX_LISTED_BLOCKS)
			keep_largest_blocks(snapshot);
	}
}

void allocations_describe(const struct allocations *allocations,
			  const struct allocations_query *query, struct process *process,
			  struct snapshot *snapshot)
{
	g_autofree u32 *row_numbers =
		append_rows(allocations, process->pid, NULL, NULL, snapshot->rows);

	for (int pool = 0; pool < POOL_COUNT && (query->older_ns || query->with_blocks); pool++)
		describe_pool(allocations, pool, query, row_numbers, snapshot);
	if (query->with_blocks)
		keep_largest_blocks(snapshot);
	for (int layer = 0; layer < LAYER_COUNT; layer++) {
		const struct layer_total *total = &allocations->totals[layer];
		struct layer_state *state = &process->layers[layer];

		state->peak_bytes = total->peak_bytes;
		state->peak_elapsed_s =
			(double)(MAX(total->peak_ns, query->start_ns) - query->start_ns) / NS_PER_S;
		state->high_bytes = total->high_bytes;
	}
}

static int larger_row_first(const void *left, const void *right)
{
	return COMPARE(((const struct row *)right)->bytes, ((const struct row *)left)->bytes);
}

void allocations_top_rows(const struct allocations *allocations,
			  bool (*accept)(const struct owner *, const void *), const void *context,
			  struct finding *finding)
{
	g_autoptr(GArray) rows = array_new(struct row);

	g_free(append_rows(allocations, finding->pid, accept, context, rows));
	g_array_sort(rows, larger_row_first);
	finding->top_row_count = 0;
	for (u32 i = 0; i < rows->len && finding->top_row_count < MAX_TOP_ROWS; i++) {
		const struct row *row = &g_array_index(rows, struct row, i);

		if (row->bytes > 0)
			finding->top_rows[finding->top_row_count++] = *row;
	}
}
