/* Adds reports to a series, and shrinks or drops older ones to bound its memory. */
#include "model/report_history.h"

#include "base/hash_table.h"
#include "model/censuses.h"
#include "model/field_tables.h"
#include "model/filter_and_sort.h"

/* How many of the largest rows of a layer to keep: for one process, and over all of them. */
#define MOST_ROWS_EACH 32
#define MOST_ROWS 512
#define MOST_PAST_FINDINGS 256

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

/*
 * Merges rows that a report shows as one. A merged row takes the stack of its last, smallest
 * member.
 */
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

/*
 * Keeps the largest rows and sums the rest by line. A line can hold much memory through many small
 * stacks, and dropping those from older reports would make the line seem to grow.
 */
static void outline_rows(GArray *rows, const GArray *all)
{
	g_autoptr(GArray) rest = g_array_append_vals(array_new(struct row), all->data, all->len);

	keep_largest(rows, rest);
	fold(rest);
	array_for_each(struct row, row, rest)
		row->is_folded = true;
	keep_largest(rows, rest);
	array_for_each(struct row, row, rest)
		row->stack = &remainder_stack;
	fold(rest);
	g_array_append_vals(rows, rest->data, rest->len);
}

static void outline_censuses(struct snapshot *outline, const struct snapshot *whole)
{
	for (u32 i = 0; i < MIN(whole->censuses->len, SERIES_CENSUSES); i++) {
		const struct census *census = &g_array_index(whole->censuses, struct census, i);
		g_auto(OwnerListing) listing = censuses_list(whole, census, SERIES_OWNERS, false);

		g_array_append_vals(outline->censuses, census, 1);
		pointers_for_each(const struct census_owner, owner, listing.owners) {
			struct census_owner copy = *owner;

			shape_copy_strings(&census_owner_shape, &copy, outline);
			g_array_append_val(outline->owners, copy);
		}
	}
}

static struct snapshot *outline_of(const struct snapshot *whole)
{
	struct snapshot *outline = snapshot_new();

	outline->unix_time_ms = whole->unix_time_ms;
	outline->elapsed_s = whole->elapsed_s;
	outline->host = snapshot_string(outline, whole->host);
	outline->merged_count = whole->merged_count;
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
	outline_censuses(outline, whole);
	array_for_each(const struct finding, finding, whole->findings)
		snapshot_add_finding(outline, finding);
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

/*
 * Whether `later` is the same finding as `earlier`. Over time a finding may gain a line or a
 * holder, or change to a more severe kind.
 */
static bool continues(const struct finding *later, const struct finding *earlier)
{
	const struct frame *a = later->stack ? later->stack->lead : NULL;
	const struct frame *b = earlier->stack ? earlier->stack->lead : NULL;

	if (earlier->kind >= FINDING_OOM_KILL || later->kind >= FINDING_OOM_KILL)
		return later->kind == earlier->kind && later->elapsed_s == earlier->elapsed_s;
	if (earlier->kind > FINDING_GROWTH)
		return later->kind == earlier->kind && !g_strcmp0(later->holder, earlier->holder) &&
		       (later->job ? !g_strcmp0(later->job, earlier->job)
				   : later->pid == earlier->pid);
	if (later->job && later->kind <= earlier->kind && !g_strcmp0(later->job, earlier->job) &&
	    a && a == b)
		return true;
	if (later->kind > earlier->kind || g_strcmp0(later->cgroup, earlier->cgroup))
		return false;
	if (later->pid != earlier->pid)
		return a && a == b;
	return !b || a == b ||
	       (later->holder ? !g_strcmp0(later->holder, earlier->holder)
			      : later->cause && later->cause == earlier->cause);
}

static bool is_worth_recalling(const struct finding *finding)
{
	return (finding->kind > FINDING_NEAR_LIMIT && finding->kind != FINDING_OOM_FORECAST) ||
	       (finding->kind <= FINDING_GROWTH && finding->growth_bytes_per_s > 0 &&
		finding->cause != CAUSE_START_UP);
}

static void recall(GArray *past, const struct finding *finding, double time_s)
{
	array_for_each(struct past_finding, known, past) {
		if (!continues(finding, known->finding))
			continue;
		known->finding = finding;
		known->to_s = finding->ended ? known->to_s : time_s;
		return;
	}
	g_array_append_val(past, ((struct past_finding){finding, time_s, time_s}));
}

static int by_gravity(const void *left, const void *right)
{
	const struct finding *a = ((const struct past_finding *)left)->finding;
	const struct finding *b = ((const struct past_finding *)right)->finding;

	return COMPARE(b->kind >= FINDING_OOM_KILL, a->kind >= FINDING_OOM_KILL)
		       ?: COMPARE(a->kind, b->kind) ?: COMPARE(b->bytes, a->bytes);
}

GArray *series_past_findings(const GPtrArray *series)
{
	GArray *past = array_new(struct past_finding);
	const struct snapshot *latest = series_latest(series);

	pointers_for_each(const struct snapshot, report, series)
		array_for_each(const struct finding, finding, report->findings)
			if (is_worth_recalling(finding) && past->len < MOST_PAST_FINDINGS)
				recall(past, finding, report->elapsed_s);
	array_for_each(const struct finding, finding, latest->findings)
		for (u32 i = past->len; i-- > 0;)
			if (continues(finding, g_array_index(past, struct past_finding, i).finding))
				g_array_remove_index(past, i);
	g_array_sort(past, by_gravity);
	return past;
}
