/* The text report, from made-up snapshots. */
#include <json.h>

#include "output/text_line_writer.h"
#include "sample_report.h"
#include "unit.h"

static char *sample_as(output_fn *output, s64 step, struct view_options options)
{
	struct catalog *catalog = catalog_open();
	struct snapshot *snapshot = sample_report(catalog, step);
	char *text = rendered(output, snapshot, options);

	snapshot_unref(snapshot);
	catalog_close(catalog);
	return text;
}

static void assert_says_in_order(const char *text, const char *const *phrases)
{
	for (const char *rest = text; *phrases; phrases++) {
		rest = strstr(rest, *phrases);
		if (!rest) {
			fail_msg("no \"%s\" in its place:\n%s", *phrases, text);
			return;
		}
	}
}

#define ASSERT_SAYS(text, ...) assert_says_in_order(text, (const char *const[]){__VA_ARGS__, NULL})

TEST(a_report_goes_from_the_verdict_to_the_detail)
{
	g_autofree char *text = sample_as(output_text, 4, (struct view_options){0});

	ASSERT_SAYS(text, "leak: 40 MiB", "/app/train.py:20 in step", "| kept.append(step())",
		    "`__main__.kept` (list of Tensor) gained 37 items while this grew 81.0 MiB",
		    "(a correlation", "It has 120 items, and gains 8.5 each second",
		    "Its floor rose", "Keep less of it.", "oom_kill", "held", "trainer (docker)",
		    "1.04/4.00 GiB", "1: 8.00 GiB", "+2.00 MiB/s", "26 min", "leak\n",
		    "grew 44.0 MiB: 40.0 MiB live heap, 4.00 MiB unexplained", "GPU 1",
		    "8.00 GiB = 5.00 GiB live tensors + 2.00 GiB cached", "heap: 44.0 MiB",
		    "1.00 MiB too new", "40.0 MiB",
		    "... 3 frames in libc.so, libc10.so, the innermost being c10::alloc_cpu",
		    "(windowed", "~36.0 MiB", "+/-700 KiB", "[inferred]", "truncated", "note: NVML",
		    "windowed, overhead about 1.2%", "glibc", "7 events lost",
		    "3 of 1000 stacks truncated", "40 ms", "~ are estimates");
	assert_null(strstr(text, "_PyEval"));
}

TEST(verbose_shows_every_frame)
{
	g_autofree char *text = sample_as(output_text, 4, (struct view_options){.verbose = true});

	ASSERT_SAYS(text, "posix_memalign (libc.so.6+0x99f00)", "c10::alloc_cpu(unsigned long)",
		    "[inlined]", "_PyEval_EvalFrameDefault", "<module>");
}

TEST(too_little_history_is_no_all_clear)
{
	g_autofree char *text = sample_as(output_text, 1, (struct view_options){0});

	ASSERT_SAYS(text, "still watching");
	assert_null(strstr(text, "no leak"));
}

TEST(a_terminal_report_fits_its_width_and_height)
{
	for (u32 columns = 40; columns < 200; columns += 3) {
		const struct view_options options = {
			.colour = columns % 2, .columns = columns, .lines = columns < 80 ? 64 : 40};
		g_autofree char *text = sample_as(output_text, 4, options);
		g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

		assert_in_range(g_strv_length(lines), 10, options.lines);
		for (char **line = lines; *line; line++)
			assert_in_range(screen_width(*line), 0, columns);
		assert_int_equal(strchr(text, '\033') != NULL, options.colour);
		ASSERT_SAYS(text, "leak", "train.py:20", "█");
	}
	assert_int_equal(screen_width("a分配e\314\201\033[0;1m"), 6);
}

TEST(awkward_names_stay_text)
{
	g_autofree char *text =
		sample_as(output_text, 4, (struct view_options){.colour = true, .columns = 300});
	g_autofree char *line = sample_as(output_json, 4, (struct view_options){0});
	json_object *report = json_tokener_parse(line), *name = NULL;

	assert_true(g_utf8_validate(text, -1, NULL) && !strstr(text, "\033[31m"));
	ASSERT_SAYS(text, "</script>\"'\\\\x0a\\x1b[31m\\xff\\xfe\\xe2\\x80\\xae分配");
	assert_true(g_utf8_validate(line, -1, NULL) && !strstr(line, "</") &&
		    !strchr(line, '\033'));
	assert_ptr_equal(strchr(line, '\n'), line + strlen(line) - 1);
	assert_int_equal(json_pointer_get(report, "/stacks/2/frames/3/function", &name), 0);
	assert_string_equal(json_object_get_string(name),
			    "</script>\"'\\\n\033[31m\357\277\275\357\277\275\342\200\256分配");
	json_object_put(report);
}

TEST(json_has_null_for_what_is_unknown)
{
	g_autofree char *line =
		sample_as(output_json, 4, (struct view_options){.show_allocs = true});

	ASSERT_SAYS(line, "{\"schema\":1,\"time\":\"2026-12-25T10:00:20Z\",\"elapsed_s\":20.0,",
		    "\"overhead_pct\":1.25", "\"file_cache_bytes\":-1,",
		    "\"releasable_bytes\":null", "\"limit_bytes\":null",
		    "\"seconds_to_limit\":null", "\"device\":null", "\"file\":null,\"line\":null",
		    "\"allocations\":[{\"address\":139637976727552,",
		    "\"size_bytes\":5368709120,\"age_s\":18.0}]",
		    "\"kind\":\"oom_kill\",\"layer\":\"pages\",\"pid\":null");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_report_goes_from_the_verdict_to_the_detail),
		cmocka_unit_test(verbose_shows_every_frame),
		cmocka_unit_test(too_little_history_is_no_all_clear),
		cmocka_unit_test(a_terminal_report_fits_its_width_and_height),
		cmocka_unit_test(awkward_names_stay_text),
		cmocka_unit_test(json_has_null_for_what_is_unknown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
