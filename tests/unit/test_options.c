/* The command line: what is accepted, and what a mistake is told. */
#include "cli/options.h"
#include "unit.h"

struct parsed {
	char **argv;
	struct options options;
	int error;
};

static struct parsed parse(const char *arguments)
{
	g_autofree char *line = g_strconcat("memleak-gpu ", arguments, NULL);
	struct parsed parsed;
	int argc;

	assert_true(g_shell_parse_argv(line, &argc, &parsed.argv, NULL));
	parsed.error = options_parse(argc, parsed.argv, &parsed.options);
	return parsed;
}

static void parsed_clear(struct parsed *parsed)
{
	options_clear(&parsed->options);
	g_strfreev(parsed->argv);
}

#define auto_parsed __attribute__((cleanup(parsed_clear))) struct parsed

TEST(defaults_are_those_of_the_interface)
{
	auto_parsed parsed = parse("-p 812");
	const struct options *options = &parsed.options;

	assert_int_equal(options->target.pid, 812);
	assert_true(options->interval_s == 5 && !options->count && options->max_overhead_pct == 5);
	assert_true(options->view.top == 10 && options->older_ms == 500 &&
		    !options->view.keep_young);
	assert_true(options->view.layers == ALL_LAYERS && options->max_size_bytes == UINT64_MAX);
}

TEST(options_stand_anywhere_and_in_any_spelling)
{
	auto_parsed parsed =
		parse("0.25 -atT3 --pid=7 4 -z 100mb --layers heap,gpu -o0 --json --by line");
	const struct options *options = &parsed.options;

	assert_int_equal(parsed.error, 0);
	assert_true(options->interval_s == 0.25 && options->count == 4 && options->target.pid == 7);
	assert_true(options->view.show_allocs && options->trace && options->view.top == 3);
	assert_true(options->min_size_bytes == 100 * MIB && options->view.keep_young);
	assert_int_equal(options->view.layers, LAYER_BIT(LAYER_HEAP) | LAYER_BIT(LAYER_GPU));
	assert_true(options->format == FORMAT_JSON && options->view.by == BY_LINE);
}

TEST(pids_come_in_lists_and_each_counts_once)
{
	static const pid_t expected[] = {7, 3, 9, 4, 0};
	auto_parsed parsed = parse("-p 7,3 --pid='9\n3 4\n' -p7");

	assert_int_equal(parsed.error, 0);
	for (u32 i = 0; i < G_N_ELEMENTS(expected); i++)
		assert_int_equal(target_pid_at(&parsed.options.target, i), expected[i]);
}

TEST(a_shell_runs_only_what_needs_one)
{
	static const char *const cases[][2] = {
		{"-c './a.out 1  2'", "./a.out,1,2"},
		{"-c \"python -c 'print(1); x'\"", "python,-c,print(1); x"},
		{"-c 'run --lr=1 a\\ b'", "run,--lr=1,a b"},
		{"-c 'a | b'", "/bin/sh,-c,a | b"},
		{"-c 'a \"$HOME\"'", "/bin/sh,-c,a \"$HOME\""},
		{"-c 'N=1 a'", "/bin/sh,-c,N=1 a"},
		{"-c 'a *.txt'", "/bin/sh,-c,a *.txt"},
		{"1 -- a -p 'b c' --", "a,-p,b c,--"},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		auto_parsed parsed = parse(cases[i][0]);

		assert_int_equal(parsed.error, 0);

		g_autofree char *words = g_strjoinv(",", parsed.options.target.argv);

		assert_string_equal(words, cases[i][1]);
	}
}

TEST(sizes_read_as_people_type_them)
{
	static const struct {
		const char *text;
		s64 bytes;
	} cases[] = {
		{"4096", 4096},
		{"100M", 100 * MIB},
		{"100mb", 100 * MIB},
		{"1.5GiB", 3 * GIB / 2},
		{"2 kB", 2048},
		{".5k", 512},
		{"7B", 7},
		{"3Gi", 3 * GIB},
		{"", -1},
		{"M", -1},
		{"-1", -1},
		{"1.5", -1},
		{"1,5G", -1},
		{"1e3", -1},
		{"0x10", -1},
		{"nan", -1},
		{"10X", -1},
		{"99999P", -1},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		u64 bytes = -1;

		parse_size(cases[i].text, &bytes);
		assert_int_equal(bytes, cases[i].bytes);
	}
}

TEST(times_have_four_kinds)
{
	static const struct moment cases[] = {
		{MOMENT_ELAPSED, 90, "90"},
		{MOMENT_ELAPSED, 5400, "1h30m"},
		{MOMENT_ELAPSED, 0, "first"},
		{MOMENT_BEFORE_END, 600, "-10min"},
		{MOMENT_BEFORE_END, 0, "last"},
		{MOMENT_OF_DAY, 11700, "03:15"},
		{MOMENT_UNIX, 1798192800, "2026-12-25T10:00:00Z"},
	};
	struct moment moment;

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		assert_true(parse_moment(cases[i].text, &moment));
		assert_true(moment.kind == cases[i].kind && moment.seconds == cases[i].seconds);
	}
	assert_true(parse_moment("2026-12-25 03:15", &moment));
	assert_false(parse_moment("25:00", &moment) || parse_moment("soon", &moment));
}

TEST(bad_usage_is_refused)
{
	static const char *const cases[] = {
		"",
		"5",
		"-p",
		"-p 0",
		"-p 1x",
		"-p 4294967297",
		"-p 1,x",
		"-p 1,0",
		"-p ,",
		"-p 1 -p 2 --all",
		"--cgroup a --cgroup b",
		"-p 1 --token-file a",
		"-p 1 --listen unix:",
		"-p 1 --all",
		"-p 1 -- a",
		"--",
		"-c ' '",
		"-c \"a 'b\"",
		"-p 1 0",
		"-p 1 -1",
		"-p 1 1 0",
		"-p 1 1 1.5",
		"-p 1 1 1 1",
		"-p 1 --nope",
		"-p 1 -q",
		"-p 1 --percpu",
		"-p 1 --exact=1",
		"-p 1 --exact -s 2",
		"-p 1 --exact --max-overhead 1",
		"-p 1 -z 2M -Z 1M",
		"-p 1 --json --format html",
		"-p 1 --layers heap,",
		"-p 1 --by",
		"-p 1 --record --json",
		"-p 1 --output a --record a",
		"-p 1 --at 5",
		"-p 1 --listen 99999",
		"-p 1 --max-overhead 0",
		"--all --no-children",
		"report",
		"report a --exact",
		"report a --at 1 --at 2",
		"diff a b c",
		"diff a b --format pprof",
		"doctor a",
		"doctor --all",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		auto_parsed parsed = parse(cases[i]);

		if (parsed.error != -EINVAL)
			fail_msg("accepted: %s", cases[i]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(defaults_are_those_of_the_interface),
		cmocka_unit_test(options_stand_anywhere_and_in_any_spelling),
		cmocka_unit_test(pids_come_in_lists_and_each_counts_once),
		cmocka_unit_test(a_shell_runs_only_what_needs_one),
		cmocka_unit_test(sizes_read_as_people_type_them),
		cmocka_unit_test(times_have_four_kinds),
		cmocka_unit_test(bad_usage_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
