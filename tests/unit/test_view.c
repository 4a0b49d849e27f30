/* Filtering, grouping and ranking rows. */
#include "cli/alerts.h"
#include "model/breakdown.h"
#include "model/comparison.h"
#include "model/non_overlapping_rows.h"
#include "sample_report.h"
#include "unit.h"

#define ROW(rows, index) g_array_index(rows, struct row, index)

struct scene {
	struct catalog *catalog;
	struct snapshot *snapshot, *later;
};

static int open_scene(void **state)
{
	struct scene *scene = *state = g_new(struct scene, 1);

	*scene = (struct scene){catalog_open(), snapshot_new(), snapshot_new()};
	return 0;
}

static int close_scene(void **state)
{
	struct scene *scene = *state;

	snapshot_unref(scene->snapshot);
	snapshot_unref(scene->later);
	catalog_close(scene->catalog);
	g_free(scene);
	return 0;
}

static struct row *hold(struct scene *scene, enum layer layer, pid_t pid, const char *function,
			u32 line, s64 bytes)
{
	return add_row(scene->snapshot, layer, pid, sample_stack(scene->catalog, function, line),
		       bytes);
}

static void assert_listed(struct scene *scene, struct view_options options, const char *expected)
{
	options.layers = options.layers ?: ALL_LAYERS;

	g_autoptr(GArray) rows = view_rows(scene->snapshot, &options);
	g_autoptr(GString) sizes = g_string_new(NULL);

	array_for_each(const struct row, row, rows)
		g_string_append_printf(sizes, "%s%" PRId64, sizes->len ? " " : "", row->bytes);
	assert_string_equal(sizes->str, expected);
}

TEST(each_grouping_sums_its_members)
{
	struct scene *scene = *state;
	const struct process processes[] = {
		{1, .cgroup = "/a"}, {2, .cgroup = "/a"}, {3, .cgroup = "/b"}};

	g_array_append_vals(scene->snapshot->processes, processes, 3);
	hold(scene, LAYER_HEAP, 1, "f", 10, 1);
	hold(scene, LAYER_HEAP, 2, "f", 10, 2);
	hold(scene, LAYER_HEAP, 1, "f", 11, 4);
	hold(scene, LAYER_HEAP, 1, "g", 20, 8);
	hold(scene, LAYER_HEAP, 3, "f", 10, 16);
	assert_listed(scene, (struct view_options){.by = BY_STACK}, "16 8 4 2 1");
	assert_listed(scene, (struct view_options){.by = BY_LINE}, "16 8 4 3");
	assert_listed(scene, (struct view_options){.by = BY_FUNCTION}, "16 8 7");
	assert_listed(scene, (struct view_options){.by = BY_PROCESS}, "16 13 2");
	assert_listed(scene, (struct view_options){.by = BY_CGROUP}, "16 15");
}

TEST(layers_devices_and_windows_never_merge)
{
	struct scene *scene = *state;

	hold(scene, LAYER_HEAP, 1, "f", 10, 1);
	hold(scene, LAYER_HEAP, 1, "f", 10, 2)->windowed = true;
	hold(scene, LAYER_PAGES, 1, "f", 10, 4)->kind = MEMORY_HEAP;
	hold(scene, LAYER_PAGES, 1, "f", 10, 8)->kind = MEMORY_HEAP_FREED;
	hold(scene, LAYER_TENSOR, 1, "f", 10, 16);
	hold(scene, LAYER_TENSOR, 1, "f", 10, 32)->on_device = true;
	hold(scene, LAYER_TENSOR, 1, "f", 10, 64)->device = 0;
	assert_listed(scene, (struct view_options){.by = BY_STACK}, "2 1 8 4 64 32 16");
	assert_listed(scene, (struct view_options){.by = BY_PROCESS}, "2 1 12 64 32 16");
	assert_listed(scene, (struct view_options){.top = 1}, "2 8 64");
	assert_listed(scene, (struct view_options){.layers = LAYER_BIT(LAYER_PAGES)}, "8 4");
}

TEST(age_filters_rows_but_not_totals_or_peaks)
{
	struct scene *scene = *state;
	struct row *row = hold(scene, LAYER_HEAP, 1, "f", 10, 100);

	*row = (struct row){.stack = row->stack,
			    .bytes = 100,
			    .count = 2,
			    .young_bytes = 30,
			    .young_count = 1,
			    .peak_bytes = 500};
	row = hold(scene, LAYER_HEAP, 1, "g", 10, 80);
	row->young_bytes = 80;
	row->young_count = 1;
	assert_listed(scene, (struct view_options){0}, "70");
	assert_listed(scene, (struct view_options){.keep_young = true}, "100 80");
	assert_listed(scene, (struct view_options){.peak = true}, "500");
	assert_int_equal(view_total(scene->snapshot, LAYER_HEAP, &(struct view_options){0}).bytes,
			 180);
}

TEST(rows_sort_three_ways)
{
	struct scene *scene = *state;

	hold(scene, LAYER_HEAP, 1, "f", 10, 3)->growth_bytes_per_s = -5;
	hold(scene, LAYER_HEAP, 1, "f", 11, 2)->count = 9;
	hold(scene, LAYER_HEAP, 1, "f", 12, 1)->growth_bytes_per_s = 5;
	assert_listed(scene, (struct view_options){.sort = SORT_SIZE}, "3 2 1");
	assert_listed(scene, (struct view_options){.sort = SORT_COUNT}, "2 3 1");
	assert_listed(scene, (struct view_options){.sort = SORT_GROWTH}, "1 2 3");
}

TEST(a_long_series_stays_bounded_even_and_true)
{
	struct scene *scene = *state;
	g_autoptr(GPtrArray) series = series_new();

	for (u32 line = 1; line <= 100; line++)
		hold(scene, LAYER_HEAP, 1, "f", line, line);
	for (u32 second = 0; second < 2000; second++) {
		g_autoptr(Snapshot) snapshot = snapshot_new();
		struct process process = {1, .comm = snapshot_printf(snapshot, "at %u", second)};

		snapshot->elapsed_s = second;
		g_array_append_vals(snapshot->rows, scene->snapshot->rows->data, 100);
		g_array_append_val(snapshot->processes, process);
		series_add(series, snapshot);
	}
	assert_int_equal(series->len, SERIES_CAPACITY);
	assert_int_equal(series_latest(series)->rows->len, 100);
	assert_string_equal(snapshot_process(series->pdata[0], 1)->comm, "at 0");
	for (u32 i = 0; i + 1 < series->len; i++) {
		const struct snapshot *outline = series->pdata[i], *next = series->pdata[i + 1];

		assert_in_range(outline->rows->len, 2, 70);
		assert_int_equal(view_total(outline, LAYER_HEAP, &(struct view_options){0}).bytes,
				 5050);
		assert_in_range(next->elapsed_s - outline->elapsed_s, 1,
				3 * 2000 / SERIES_CAPACITY);
	}
}

TEST(an_outline_keeps_a_line_that_has_many_small_stacks)
{
	struct scene *scene = *state;
	const struct stack *base = sample_stack(scene->catalog, "f", 10);
	const struct view_options by_line = {ALL_LAYERS, .by = BY_LINE};
	g_autoptr(GPtrArray) series = series_new();

	for (u32 i = 0; i < 500; i++) {
		const struct frame callee = {.origin = ORIGIN_LIBRARY, .offset = i};
		const struct frame *frames[] = {catalog_frame(scene->catalog, &callee), base->lead};

		add_row(scene->snapshot, LAYER_HEAP, 1,
			catalog_stack(scene->catalog, frames, 2, false), 2);
	}
	series_add(series, scene->snapshot);
	series_add(series, scene->later);

	g_autoptr(GArray) rows = view_rows(series->pdata[0], &by_line);

	assert_true(rows->len == 1 && ROW(rows, 0).bytes == 1000);
}

TEST(an_alert_sounds_once_for_each_crossing)
{
	static const struct {
		s64 bytes;
		u32 alerts;
	} steps[] = {{99, 0}, {100, 1}, {500, 0}, {95, 0}, {101, 0}, {10, 0}, {100, 1}};
	struct scene *scene = *state;
	struct alerts *alerts = alerts_open(100, &(struct view_options){.layers = ALL_LAYERS});

	hold(scene, LAYER_HEAP, 1, "f", 10, 0);
	hold(scene, LAYER_PAGES, 1, "f", 10, 0);
	hold(scene, LAYER_MMAP, 1, "reserve", 11, GIB)->kind = MEMORY_HEAP;
	hold(scene, LAYER_PAGES, 1, "read", 12, GIB)->kind = MEMORY_FILE;
	for (size_t i = 0; i < G_N_ELEMENTS(steps); i++) {
		ROW(scene->snapshot->rows, 0).bytes = ROW(scene->snapshot->rows, 1).bytes =
			steps[i].bytes;
		assert_int_equal(alerts_check(alerts, scene->snapshot), steps[i].alerts);
	}
	alerts_close(alerts);
}

static void assert_changes(struct scene *scene, const char *new_path, const char *expected)
{
	const struct comparison comparison = {
		{"old", new_path}, {scene->snapshot, scene->later}, 0};
	g_autoptr(GArray) changes =
		comparison_changes(&comparison, &(struct view_options){.layers = ALL_LAYERS});
	g_autoptr(GString) text = g_string_new(NULL);

	array_for_each(const struct change, change, changes)
		g_string_append_printf(text, "%u:%" PRId64 ">%" PRId64 " ",
				       change->group.row.stack->lead->line, change->held[OLD].bytes,
				       change->held[NEW].bytes);
	assert_string_equal(text->str, expected);
}

TEST(stacks_match_across_a_restart_and_an_edit)
{
	struct scene *scene = *state;

	hold(scene, LAYER_HEAP, 1, "grows", 10, 100);
	hold(scene, LAYER_HEAP, 1, "same", 11, 7);
	hold(scene, LAYER_HEAP, 1, "moves", 20, 50);
	hold(scene, LAYER_HEAP, 1, "goes", 30, 300);
	add_row(scene->later, LAYER_HEAP, 8, sample_stack(scene->catalog, "grows", 10), 400);
	add_row(scene->later, LAYER_HEAP, 9, sample_stack(scene->catalog, "grows", 10), 200);
	add_row(scene->later, LAYER_HEAP, 8, sample_stack(scene->catalog, "same", 11), 7);
	add_row(scene->later, LAYER_HEAP, 8, sample_stack(scene->catalog, "moves", 22), 60);
	assert_changes(scene, "new", "10:100>600 30:300>0 22:50>60 ");
	/* Within one run, two lines are two places. */
	assert_changes(scene, "old", "10:100>600 30:300>0 22:0>60 20:50>0 ");
}

TEST(a_line_matches_across_an_upgrade_of_its_library)
{
	struct scene *scene = *state;
	const struct stack *stack = sample_stack(scene->catalog, "grows", 10);

	hold(scene, LAYER_HEAP, 1, "grows", 10, 100);
	add_row(scene->later, LAYER_HEAP, 8,
		catalog_stack(scene->catalog, stack->frames + 1, stack->depth - 1, false), 400);
	assert_changes(scene, "new", "10:100>400 ");
}

TEST(a_leaking_line_on_a_gpu_is_ranked_at_the_rate_of_its_finding)
{
	struct scene *scene = *state;
	struct row row = {
		LAYER_TENSOR,      .pid = 1,     .stack = sample_stack(scene->catalog, "grows", 10),
		.on_device = true, .bytes = 900, .growth_bytes_per_s = -7};
	struct finding leak = {FINDING_LEAK,       LAYER_TENSOR,  1,
			       .stack = row.stack, .bytes = 1000, .growth_bytes_per_s = 50};

	g_array_append_val(scene->snapshot->rows, row);
	g_array_append_val(scene->snapshot->findings, leak);
	g_autoptr(GArray) rows = distinct_rows(scene->snapshot);

	assert_int_equal(rows->len, 1);
	assert_int_equal(g_array_index(rows, struct row, 0).growth_bytes_per_s, 50);
}

TEST(a_growing_graph_has_its_gain_since_the_census_in_the_ledger)
{
	struct snapshot *snapshot = ((struct scene *)*state)->later;

	snapshot->elapsed_s = 20;
	g_array_set_size(snapshot->processes, 0);
	g_array_append_vals(snapshot->processes, &(struct process){1, .resident_bytes = 1000}, 1);
	g_array_append_vals(snapshot->censuses,
			    &(struct census){1, .elapsed_s = 10, .host_bytes = 100}, 1);
	g_array_append_vals(snapshot->owners,
			    &(struct census_owner){1, .name = "total", .host_bytes = 100}, 1);
	g_array_append_vals(snapshot->holders,
			    &(struct holder){1, "total", .growth_bytes_per_s = 30}, 1);
	g_array_append_vals(
		snapshot->findings,
		&(struct finding){.pid = 1, .growth_bytes_per_s = 30, .holder = "total"}, 1);
	g_autoptr(GArray) accounts = breakdowns_list(snapshot, 0);

	assert_int_equal(g_array_index(g_array_index(accounts, struct breakdown, 0).owners,
				       struct breakdown_row, 0)
				 .bytes,
			 400);
}

#define IN_SCENE(test) cmocka_unit_test_setup_teardown(test, open_scene, close_scene)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_SCENE(each_grouping_sums_its_members),
		IN_SCENE(layers_devices_and_windows_never_merge),
		IN_SCENE(age_filters_rows_but_not_totals_or_peaks),
		IN_SCENE(rows_sort_three_ways),
		IN_SCENE(a_long_series_stays_bounded_even_and_true),
		IN_SCENE(an_outline_keeps_a_line_that_has_many_small_stacks),
		IN_SCENE(an_alert_sounds_once_for_each_crossing),
		IN_SCENE(stacks_match_across_a_restart_and_an_edit),
		IN_SCENE(a_line_matches_across_an_upgrade_of_its_library),
		IN_SCENE(a_leaking_line_on_a_gpu_is_ranked_at_the_rate_of_its_finding),
		IN_SCENE(a_growing_graph_has_its_gain_since_the_census_in_the_ledger),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
