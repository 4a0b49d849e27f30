/* Adds reports to a series, and thins the older ones to keep it bounded. */
#include "model/series.h"

#include "base/table.h"
#include "model/fields.h"
#include "model/view.h"

/* How many of the largest rows of a layer to keep: for one process, and over all of them. */
#define MOST_ROWS_EACH 32
#define MOST_ROWS 512

static const struct stack remainder_stack = {0};

struct row_tally {
	u64 key;
	u32 value;
};

GPtrArray *series_new(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)snapshot_unref);
}

GPtrArray *series_copy(const GPtrArray *series)
{
	GPtrArray *copy = series_new();

	for (u32 i = 0; i < series->len; i++)
		g_ptr_array_add(copy, snapshot_ref(series->pdata[i]));
	return copy;
}

static void copy_items(struct snapshot *owner, GArray *to, const GArray *from,
		       const struct shape *shape)
{
	g_array_append_vals(to, from->data, from->len);
	for (u32 i = 0; i < to->len; i++)
		shape_copy_strings(shape, to->data + i * shape->size, owner);
}

static int largest_first(const void *left, const void *right)
{
	return COMPARE(((const struct row *)right)->bytes, ((const struct row *)left)->bytes);
}

/* Moves the largest rows of `rest` to `kept`. */
static void keep_largest(GArray *kept, GArray *rest)
{
	struct table tallies = TABLE_OF(struct row_tally);
	u32 kept_in_layer[LAYER_COUNT] = {0}, left = 0;

	g_array_sort(rest, largest_first);
	array_for_each(const struct row, row, rest) {
		struct row_tally *own =
			table_put(&tallies, (u64)(u32)row->pid << 8 | (row->layer + 1), NULL);

		if (own->value < MOST_ROWS_EACH && kept_in_layer[row->layer] < MOST_ROWS) {
			own->value++;
			kept_in_layer[row->layer]++;
			g_array_append_vals(kept, row, 1);
		} else {
			g_array_index(rest, struct row, left++) = *row;
		}
	}
	g_array_set_size(rest, left);
	table_clear(&tallies);
}

static u64 fold_key(const struct row *row)
{
	const struct frame *lead = row->stack->lead;
	enum grouping by = lead && lead->origin == ORIGIN_USER ? BY_USER_FRAMES : BY_LINE;

	return hash_mix(hash_mix(view_key(row, by, 0), row->pid), row->kind) | 1;
}

/* Merges rows that a report shows as one. Each sum gets the stack of its last, smallest member. */
static void fold(GArray *rows)
{
	struct table places = TABLE_OF(struct row_tally);
	u32 count = 0;

	array_for_each(const struct row, row, rows) {
		bool added;
		struct row_tally *place = table_put(&places, fold_key(row), &added);

		if (added) {
			place->value = count;
			g_array_index(rows, struct row, count++) = *row;
		} else {
			view_merge_row(&g_array_index(rows, struct row, place->value), row);
			g_array_index(rows, struct row, place->value).stack = row->stack;
		}
	}
	g_array_set_size(rows, count);
	table_clear(&places);
}

/* A line can hold much through many small stacks: dropping them would make it seem to grow. */
static void outline_rows(GArray *rows, const GArray *all)
{
	g_autoptr(GArray) rest = g_array_append_vals(array_new(struct row), all->data, all->len);

	keep_largest(rows, rest);
	fold(rest);
	keep_largest(rows, rest);
	array_for_each(struct row, row, rest)
		row->stack = &remainder_stack;
	fold(rest);
	g_array_append_vals(rows, rest->data, rest->len);
}

static struct snapshot *outline_of(const struct snapshot *whole)
{
	struct snapshot *outline = snapshot_new();

	outline->unix_time_ms = whole->unix_time_ms;
	outline->elapsed_s = whole->elapsed_s;
	outline->layers = whole->layers;
	outline->by_container = whole->by_container;
	outline->still_watching = whole->still_watching;
	outline->accuracy = whole->accuracy;
	outline->account = whole->account;
	outline->machine = whole->machine;
	outline_rows(outline->rows, whole->rows);
	copy_items(outline, outline->processes, whole->processes, &process_shape);
	copy_items(outline, outline->cgroups, whole->cgroups, &cgroup_shape);
	copy_items(outline, outline->gpu_accounts, whole->gpu_accounts, &gpu_account_shape);
	copy_items(outline, outline->findings, whole->findings, &finding_shape);
	array_for_each(struct finding, finding, outline->findings)
		shape_copy_strings(&statement_shape, &finding->kept_at, outline);
	snapshot_hold_stacks(outline);
	return outline;
}

/* Drops the report whose neighbours are closest, which keeps the rest about evenly spaced. */
static void thin(GPtrArray *series)
{
	const struct snapshot *const *reports = (const void *)series->pdata;
	double least_gap_s = G_MAXDOUBLE;
	u32 victim = 1;

	for (u32 i = 1; i + 1 < series->len; i++) {
		double gap_s = reports[i + 1]->elapsed_s - reports[i - 1]->elapsed_s;

		if (gap_s < least_gap_s) {
			least_gap_s = gap_s;
			victim = i;
		}
	}
	g_ptr_array_remove_index(series, victim);
}

void series_add(GPtrArray *series, const struct snapshot *snapshot)
{
	if (series->len) {
		struct snapshot *previous = series->pdata[series->len - 1];

		series->pdata[series->len - 1] = outline_of(previous);
		snapshot_unref(previous);
	}
	g_ptr_array_add(series, snapshot_ref(snapshot));
	if (series->len > SERIES_CAPACITY)
		thin(series);
}
