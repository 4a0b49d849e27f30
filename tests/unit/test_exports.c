/* The formats that other programs read, from made-up snapshots. */
#include "named_report.h"
#include "output/export.h"
#include "unit.h"

static int open_catalog(void **state)
{
	*state = catalog_open();
	return 0;
}

static int close_catalog(void **state)
{
	catalog_close(*state);
	return 0;
}

TEST(folded_has_the_layer_of_the_finding_unless_another_is_asked_for)
{
	g_autoptr(Snapshot) report = named_report(*state, "f", 100);
	g_autoptr(GString) heap = render(output_folded, report, ALL_LAYERS);
	g_autoptr(GString) pages = render(output_folded, report, LAYER_BIT(LAYER_PAGES));
	g_autoptr(GString) empty = render(output_folded, report, LAYER_BIT(LAYER_GPU));

	assert_string_equal(heap->str, "heap;f (pid 42);f (f:7);f 100\n");
	assert_string_equal(pages->str, "pages;f (pid 42);f (f:7);f 200\n");
	assert_string_equal(empty->str, "");
	g_array_index(report->findings, struct finding, 0).layer = LAYER_PAGES;
	assert_int_equal(export_main_layer(report, &(struct view_options){.layers = ALL_LAYERS}),
			 LAYER_PAGES);
}

TEST(folded_names_add_no_frame_line_or_count)
{
	g_autoptr(Snapshot) report = named_report(*state, "a;\n 5", 100);
	g_autoptr(GString) out = render(output_folded, report, ALL_LAYERS);

	assert_string_equal(out->str, "heap;a\\x3b\\x0a 5 (pid 42);a\\x3b\\x0a 5 (a\\x3b\\x0a 5:7);"
				      "a\\x3b\\x0a_5 100\n");
}

TEST(labels_are_escaped_and_unknown_values_left_out)
{
	g_autoptr(Snapshot) report = named_report(*state, "\"\\\n\xff内", 100);
	g_autoptr(GString) out = render(output_metrics, report, ALL_LAYERS);

	assert_non_null(strstr(out->str, "_usage_bytes{cgroup=\"\\\"\\\\\\\\x0a\\\\xff内\","));
	assert_non_null(strstr(out->str, "\nmemleak_gpu_outstanding_bytes{layer=\"pages\"} 200\n"));
	assert_null(strstr(out->str, "\nmemleak_gpu_cgroup_limit_bytes"));
	assert_null(strstr(out->str, "\nmemleak_gpu_cgroup_time_to_limit_seconds"));
}

TEST(findings_with_the_same_labels_are_one_series)
{
	g_autoptr(Snapshot) report = named_report(*state, "f", 100);
	struct finding twin = g_array_index(report->findings, struct finding, 0);

	g_array_append_val(report->findings, twin);

	g_autoptr(GString) out = render(output_metrics, report, ALL_LAYERS);

	assert_int_equal(occurrences(out->str, "\nmemleak_gpu_finding_bytes{"), 1);
	assert_non_null(strstr(out->str, "site=\"f (f:7)\"} 200\n"));
}

TEST(series_are_capped_and_the_urgent_cgroup_stays)
{
	g_autofree char *long_name = g_strnfill(100000, 'x');
	g_autoptr(Snapshot) report = named_report(*state, long_name, 100);

	for (int i = 0; i < 1000; i++) {
		const char *path = snapshot_printf(report, "/job/%d", i);
		struct cgroup cgroup = {
			.path = path, .usage_bytes = i, .seconds_to_limit = i == 3 ? 60 : UNKNOWN};
		struct finding finding = {.cgroup = path};
		struct process process = {.pid = 100 + i, .cgroup = path};
		struct gpu_account account = {.pid = process.pid, .tensor_bytes = 1};

		g_array_append_val(report->cgroups, cgroup);
		g_array_append_val(report->findings, finding);
		g_array_append_val(report->processes, process);
		g_array_append_val(report->gpu_accounts, account);
	}

	g_autoptr(GString) out = render(output_metrics, report, ALL_LAYERS);

	assert_int_equal(occurrences(out->str, "\nmemleak_gpu_cgroup_usage_bytes{"), 128);
	assert_int_equal(occurrences(out->str, "\nmemleak_gpu_finding_bytes{"), 32);
	assert_non_null(strstr(out->str, "time_to_limit_seconds{cgroup=\"/job/3\"} 60\n"));
	assert_non_null(strstr(out->str, "omitted_items{what=\"cgroups\"} 873\n"));
	assert_non_null(strstr(out->str, "findings{kind=\"leak\"} 1001\n"));
	assert_non_null(strstr(out->str, "account_bytes{device=\"0\",part=\"tensor\"} 872\n"));
	assert_true(out->len < 128 * KIB);
}

TEST(unmapped_memory_is_in_no_part_of_a_device)
{
	g_autoptr(Snapshot) report = named_report(*state, "f", 1);
	struct gpu_account account = {.tensor_bytes = 70, .cached_bytes = 30, .unmapped_bytes = 80};

	g_array_append_val(report->gpu_accounts, account);

	g_autoptr(GString) out = render(output_metrics, report, ALL_LAYERS);

	assert_non_null(strstr(out->str, "part=\"tensor\"} 0\n"));
	assert_non_null(strstr(out->str, "part=\"cached\"} 20\n"));
}

TEST(the_page_stays_small_and_its_totals_whole)
{
	g_autoptr(Snapshot) report = named_report(*state, "f", 1);

	for (int i = 1; i < 20000; i++) {
		struct row row = {.stack = named_stack(*state, snapshot_printf(report, "f%d", i)),
				  .bytes = 1};

		g_array_append_val(report->rows, row);
	}

	g_autoptr(GString) out = render(output_html, report, ALL_LAYERS);

	assert_true(out->len < MIB);
	assert_non_null(strstr(out->str, "\"name\":\"heap\",\"bytes\":20000,"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(folded_has_the_layer_of_the_finding_unless_another_is_asked_for),
		cmocka_unit_test(folded_names_add_no_frame_line_or_count),
		cmocka_unit_test(labels_are_escaped_and_unknown_values_left_out),
		cmocka_unit_test(findings_with_the_same_labels_are_one_series),
		cmocka_unit_test(series_are_capped_and_the_urgent_cgroup_stays),
		cmocka_unit_test(unmapped_memory_is_in_no_part_of_a_device),
		cmocka_unit_test(the_page_stays_small_and_its_totals_whole),
	};

	return cmocka_run_group_tests(tests, open_catalog, close_catalog);
}
