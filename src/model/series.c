#include "model/series.h"

#include "base/table.h"
#include "model/fields.h"
#include "model/view.h"

/* Rows that an outline keeps by name: for one process and layer, and over all of them. */
#define MOST_ROWS_EACH 32
#define MOST_ROWS 1024

static const struct stack remainder_stack = {.id = UINT32_MAX};

struct tally {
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
	for (u32 i = 0; i < to->len; i++) {
		void *item = to->data + i * shape->size;

		for (EACH_FIELD(field, shape)) {
			if (field->type == FIELD_STRING)
				field_set_pointer(
					field, item,
					snapshot_string(owner, field_pointer(field, item)));
		}
	}
}

static void add_to_remainder(GArray *rows, struct table *remainders, const struct row *row)
{
	u64 key = hash_mix(hash_mix(hash_mix(~0ULL, row->pid), row->device),
			   row->kind << 8 | row->layer << 2 | row->on_device << 1 | row->windowed);
	bool added;
	struct tally *place = table_put(remainders, key | 1, &added);

	if (added) {
		struct row first = *row;

		first.stack = &remainder_stack;
		place->value = rows->len;
		g_array_append_val(rows, first);
	} else {
		view_merge_row(&g_array_index(rows, struct row, place->value), row);
	}
}

static int largest_first(const void *left, const void *right)
{
	const struct row *const *a = left, *const *b = right;

	return COMPARE((*b)->bytes, (*a)->bytes);
}

static void outline_rows(GArray *rows, const GArray *all)
{
	struct table kept = TABLE_OF(struct tally), remainders = TABLE_OF(struct tally);
	g_autoptr(GPtrArray) order = g_ptr_array_sized_new(all->len);
	u32 kept_in_layer[LAYER_COUNT] = {0};

	array_for_each(struct row, row, all)
		g_ptr_array_add(order, row);
	g_ptr_array_sort(order, largest_first);
	for (u32 i = 0; i < order->len; i++) {
		const struct row *row = order->pdata[i];
		struct tally *own =
			table_put(&kept, (u64)(u32)row->pid << 8 | (row->layer + 1), NULL);

		if (own->value < MOST_ROWS_EACH && kept_in_layer[row->layer] < MOST_ROWS) {
			own->value++;
			kept_in_layer[row->layer]++;
			g_array_append_vals(rows, row, 1);
		} else {
			add_to_remainder(rows, &remainders, row);
		}
	}
	table_clear(&kept);
	table_clear(&remainders);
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
