/* From a ledger's groups to the rows of a snapshot. */
#include <math.h>

#include "symbol/trace.h"
#include "track/ledger_private.h"

#define MAX_LISTED_BLOCKS 100000

static s64 whole_count(s64 milli_count)
{
	return (milli_count + 500) / 1000;
}

static struct row row_of(const struct ledger *ledger, const struct group *group, pid_t pid)
{
	const struct owner *owner = &group->owner;
	bool changed_since_peak =
		owner->windowed || group->peak_number == ledger->totals[owner->layer].peak_number;

	return (struct row){
		.layer = owner->layer,
		.kind = owner->kind,
		.pid = pid,
		.device = owner->device,
		.on_device = owner->on_device,
		.windowed = owner->windowed,
		.estimated = group->estimated || owner->windowed || owner->layer == LAYER_PAGES ||
			     group->held.variance > 0,
		.bytes = group->held.bytes,
		.count = whole_count(group->held.milli_count),
		.error_bytes = (s64)sqrt(MAX(group->held.variance, 0)),
		.floor_bytes = MIN(group->floor_bytes, group->held.bytes),
		.peak_bytes = changed_since_peak ? group->peak_bytes : group->held.bytes,
		.peak_count = whole_count(changed_since_peak ? group->peak_milli_count
							     : group->held.milli_count),
	};
}

static void row_add(struct row *sum, const struct row *part)
{
	sum->estimated |= part->estimated;
	sum->bytes += part->bytes;
	sum->count += part->count;
	sum->error_bytes = (s64)hypot((double)sum->error_bytes, (double)part->error_bytes);
	sum->floor_bytes += part->floor_bytes;
	sum->peak_bytes += part->peak_bytes;
	sum->peak_count += part->peak_count;
}

/* Traces that differ only within a line become one stack, and so one row. */
static void append_rows(struct ledger *ledger, pid_t pid,
			bool (*accept)(const struct owner *, const void *), const void *context,
			GArray *rows)
{
	struct table by_stack = TABLE_OF(struct numbered);

	for (u32 number = NO_GROUP + 1; number < ledger->groups->len; number++) {
		struct group *group = group_at(ledger, number);
		struct row row = row_of(ledger, group, pid);
		bool added;

		group->row = 0;
		if (group->owner.on_trial || (!row.bytes && !row.count && !row.peak_bytes))
			continue;
		if (accept && !accept(&group->owner, context))
			continue;
		row.stack = trace_stack(group->owner.trace);
		struct numbered *entry =
			table_put(&by_stack, owner_key(&group->owner, row.stack), &added);

		if (added) {
			entry->number = rows->len;
			g_array_append_val(rows, row);
		} else {
			row_add(&g_array_index(rows, struct row, entry->number), &row);
		}
		group->row = entry->number + 1;
	}
	table_clear(&by_stack);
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

static void describe_pool(struct ledger *ledger, enum pool pool, const struct ledger_query *query,
			  struct snapshot *snapshot)
{
	table_for_each(const struct live_block, block, &ledger->blocks[pool]) {
		u64 age_ns = query->now_ns - MIN(block->time_ns, query->now_ns);
		bool young = age_ns < query->older_ns;

		if (!young && !query->with_blocks)
			continue;
		u32 row_number = group_at(ledger, block->group)->row;

		if (!row_number)
			continue;
		struct row *row = &g_array_index(snapshot->rows, struct row, row_number - 1);

		if (young) {
			struct amount amount = ledger_weigh(ledger, pool, block);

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

void ledger_describe(struct ledger *ledger, const struct ledger_query *query,
		     struct process *process, struct snapshot *snapshot)
{
	append_rows(ledger, process->pid, NULL, NULL, snapshot->rows);
	for (int pool = 0; pool < POOL_COUNT && (query->older_ns || query->with_blocks); pool++)
		describe_pool(ledger, pool, query, snapshot);
	if (query->with_blocks)
		keep_largest_blocks(snapshot);

	array_for_each(struct group, group, ledger->groups)
		group->floor_bytes = group->held.bytes;
	for (int layer = 0; layer < LAYER_COUNT; layer++) {
		struct layer_total *total = &ledger->totals[layer];
		struct layer_state *state = &process->layers[layer];

		state->peak_bytes = total->peak_bytes;
		state->peak_elapsed_s =
			(double)(MAX(total->peak_ns, query->start_ns) - query->start_ns) / NS_PER_S;
		state->high_bytes = total->high_bytes;
		total->high_bytes = total->bytes;
	}
}

static int larger_row_first(const void *left, const void *right)
{
	return COMPARE(((const struct row *)right)->bytes, ((const struct row *)left)->bytes);
}

void ledger_top_rows(struct ledger *ledger, bool (*accept)(const struct owner *, const void *),
		     const void *context, struct finding *finding)
{
	g_autoptr(GArray) rows = array_new(struct row);

	append_rows(ledger, finding->pid, accept, context, rows);
	g_array_sort(rows, larger_row_first);
	finding->top_row_count = 0;
	for (u32 i = 0; i < rows->len && finding->top_row_count < MAX_TOP_ROWS; i++) {
		const struct row *row = &g_array_index(rows, struct row, i);

		if (row->bytes > 0)
			finding->top_rows[finding->top_row_count++] = *row;
	}
}
