/* Parses the command line using the option table, and rejects options that conflict. */
#include "cli/options.h"

#include "base/log.h"
#include "cli/filename_placeholders.h"
#include "cli/option_table.h"
#include "cli/pids.h"
#include "serve/address.h"

#define SHORTEST_INTERVAL_S 0.01
#define usage_error(...) log_error(-EINVAL, __VA_ARGS__)

static const char *const command_names[] = {"live tracing", "report", "diff", "doctor",
					    "census",       "check",  "top"};
static const char *const target_flags[] = {"pid", "command", "cgroup", "container", "all", NULL};

struct parser {
	struct options *options;
	char **next; /* the arguments not yet read; ends with NULL */
	u64 given;   /* a bit for each entry of option_table that was given */
	const char *target_flag;
	const char *after_pid; /* the argument that came straight after a value of --pid */
	GPtrArray *words;      /* the arguments that are not options */
};

static const struct option_spec *find_option(const char *name, char letter)
{
	for (const struct option_spec *spec = option_table; spec->name; spec++)
		if (name ? g_str_equal(spec->name, name) : spec->letter == letter)
			return spec;
	return NULL;
}

static bool was_given(const struct parser *parser, const char *name)
{
	return parser->given >> (find_option(name, 0) - option_table) & 1;
}

/* Returns the length of the two strings' common prefix plus that of their common suffix. */
static size_t likeness(const char *a, const char *b)
{
	size_t a_length = strlen(a), b_length = strlen(b), head = 0, tail = 0;
	size_t shorter = MIN(a_length, b_length);

	while (head < shorter && a[head] == b[head])
		head++;
	while (head + tail < shorter && a[a_length - 1 - tail] == b[b_length - 1 - tail])
		tail++;
	return head + tail;
}

static int unknown_option(const char *name)
{
	size_t best = MAX(strlen(name), 5) - 3;
	const char *nearest = NULL;

	for (const struct option_spec *spec = option_table; spec->help; spec++) {
		if (likeness(spec->name, name) > best) {
			best = likeness(spec->name, name);
			nearest = spec->name;
		}
	}
	if (nearest)
		return usage_error("unknown option --%s; did you mean --%s?", name, nearest);
	return usage_error("unknown option --%s; --help lists the options", name);
}

static int claim_target(struct parser *parser, const char *flag)
{
	if (parser->target_flag == flag && g_str_equal(flag, "pid"))
		return 0;
	if (parser->target_flag == flag)
		return usage_error(
			"--%s takes one target; for several, list their pids with -p, or "
			"watch a --cgroup that holds them all",
			flag);
	if (parser->target_flag)
		return usage_error("--%s and --%s each name a target; give just one",
				   parser->target_flag, flag);
	parser->target_flag = flag;
	return 0;
}

static int apply(struct parser *parser, const struct option_spec *spec, const char *value)
{
	if (!spec->commands)
		return usage_error("--%s is not offered, since the kernel layer leaves out per-CPU "
				   "memory; use bcc's memleak for that",
				   spec->name);
	if (value && !spec->value)
		return usage_error("--%s takes no value", spec->name);
	if (!value && spec->value && *parser->next && !g_str_has_prefix(*parser->next, "--"))
		value = *parser->next++;
	if (spec->value && (!value || !*value))
		return usage_error("--%s needs a value: --%s %s", spec->name, spec->name,
				   spec->value);
	if (g_strv_contains(target_flags, spec->name) && claim_target(parser, spec->name))
		return -EINVAL;
	if (g_str_equal(spec->name, "pid") && !parser->words->len)
		parser->after_pid = *parser->next;
	parser->given |= 1ULL << (spec - option_table);
	if (!spec->set) {
		*((bool *)parser->options + spec->flag) = true;
		return 0;
	}

	const char *expected = spec->set(parser->options, value);

	return expected ? usage_error("bad --%s '%s': it needs %s", spec->name, value, expected)
			: 0;
}

static int read_long_option(struct parser *parser, const char *text)
{
	size_t length = strcspn(text, "=");
	g_autofree char *name = g_strndup(text, length);
	const struct option_spec *spec = find_option(name, 0);

	return spec ? apply(parser, spec, text[length] ? text + length + 1 : NULL)
		    : unknown_option(name);
}

static int read_letters(struct parser *parser, const char *letters)
{
	for (const char *at = letters; *at; at++) {
		const struct option_spec *spec = find_option(NULL, *at);

		if (!spec)
			return usage_error("unknown option -%c; --help lists the options", *at);
		if (spec->value)
			return apply(parser, spec, at[1] ? at + 1 : NULL);
		if (apply(parser, spec, NULL))
			return -EINVAL;
	}
	return 0;
}

static enum command command_named(const GPtrArray *words)
{
	const char *word = words->len ? words->pdata[0] : NULL;

	if (g_strcmp0(word, "help") == 0)
		return COMMAND_HELP;
	return MAX(name_index(command_names, G_N_ELEMENTS(command_names), word), COMMAND_WATCH);
}

static int read_rest(struct parser *parser)
{
	if (!command_watches(command_named(parser->words))) {
		while (*parser->next)
			g_ptr_array_add(parser->words, *parser->next++);
		return 0;
	}
	if (!*parser->next)
		return usage_error("-- needs a command after it");
	if (parser->target_flag)
		return usage_error(
			"--%s and the command after -- each name a target; give just one",
			parser->target_flag);
	parser->options->target.kind = TARGET_COMMAND;
	parser->options->target.argv = parser->next;
	return 0;
}

static int read_arguments(struct parser *parser)
{
	int error = 0;

	while (!error && *parser->next) {
		char *word = *parser->next++;

		if (g_str_equal(word, "--"))
			return read_rest(parser);
		if (g_str_has_prefix(word, "--"))
			error = read_long_option(parser, word + 2);
		else if (word[0] == '-' && word[1] && !g_ascii_isdigit(word[1]))
			error = read_letters(parser, word + 1);
		else
			g_ptr_array_add(parser->words, word);
	}
	return error;
}

static int take_schedule(struct options *options, char **words, u32 count)
{
	if (count > 0 && !parse_duration(words[0], &options->interval_s))
		return usage_error("'%s' is neither an interval in seconds nor census, check, top, "
				   "report, diff or "
				   "doctor; to start a program, put -- before it",
				   words[0]);
	if (options->interval_s < SHORTEST_INTERVAL_S)
		return usage_error("the interval must be at least %g seconds", SHORTEST_INTERVAL_S);
	if (count > 1 && (!parse_count(words[1], INT64_MAX, &options->count) || !options->count))
		return usage_error("bad count '%s': it needs a whole number from 1", words[1]);
	if (count > 2)
		return usage_error("unexpected '%s' after the interval and the count", words[2]);
	if (options->target.kind == TARGET_NONE)
		return usage_error(
			"no target: give -p PID, -c CMD, --cgroup, --container or --all "
			"(for the kernel's allocations, --all --layers kernel); see --help");
	return 0;
}

static void keep_files(struct options *options, char **words, u32 count)
{
	options->files = g_memdup2(words, count * sizeof(*words));
	options->file_count = count;
}

static int take_files(struct options *options, char **words, u32 count)
{
	u32 most = options->command == COMMAND_DIFF ? 2 : options->command == COMMAND_REPORT;
	const char *command = command_names[options->command];

	if (count > most && options->command == COMMAND_DIFF)
		return usage_error(
			"diff compares two things, and got %u files; for a job of several "
			"recordings, give their folder, or a pattern in quotes such as "
			"'old-*.rec'",
			count);
	if (count && !most)
		return usage_error("unexpected '%s' after %s; see --help", words[0], command);
	if (options->command == COMMAND_CENSUS && options->target.kind == TARGET_NONE)
		return usage_error("census needs a target: -p PID, --cgroup, --container or --all");
	if (most && !count)
		return usage_error("%s needs a file, made by --record or saved from --json",
				   command);
	if (options->at_count > most)
		return usage_error("report takes one --at; diff compares two times");
	keep_files(options, words, count);
	return 0;
}

/* `top` takes one positional argument: a recording, or the interval if a target was given. */
static int take_top_words(struct options *options, char **words, u32 count)
{
	double unused_s;

	options->interval_s = 1;
	if (count > 1)
		return usage_error("unexpected '%s' after top; see --help", words[1]);
	if (count && (options->target.kind == TARGET_NONE || !parse_duration(words[0], &unused_s)))
		keep_files(options, words, 1);
	if (options->at_count > options->file_count)
		return usage_error("top takes one --at, and only for a recording");
	return count && !options->file_count ? take_schedule(options, words, count) : 0;
}

/* Returns the name of the first given option that requires probes, or NULL. */
static const char *probe_option_of(const struct parser *parser)
{
	static const char *const names[] = {"layers",      "exact", "min-size",       "max-size",
					    "sample-rate", "obj",   "symbols-prefix", "max-blocks",
					    "show-allocs", "trace"};

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (was_given(parser, names[i]))
			return names[i];
	return NULL;
}

static int check_conflicts(const struct parser *parser)
{
	const struct options *options = parser->options;
	enum target_kind target = options->target.kind;

	for (const struct option_spec *spec = option_table; spec->name; spec++)
		if (was_given(parser, spec->name) && !(spec->commands >> options->command & 1))
			return usage_error("--%s does not apply to %s; leave it out", spec->name,
					   command_names[options->command]);
	if (was_given(parser, "json") && was_given(parser, "format") &&
	    options->format != FORMAT_JSON)
		return usage_error("--json conflicts with --format %s; give just one",
				   format_names[options->format]);
	if (options->command == COMMAND_DIFF && options->format > FORMAT_HTML)
		return usage_error("diff writes text, json or html, not %s",
				   format_names[options->format]);
	if (options->command == COMMAND_CENSUS && options->format > FORMAT_HTML)
		return usage_error(
			"a census has no stacks, so it writes text, json or html, not %s",
			format_names[options->format]);
	if (options->brief && (options->format != FORMAT_TEXT || was_given(parser, "json")))
		return usage_error("--brief writes only text; leave out --format and --json");
	if (options->exact && (options->sample_rate > 1 || was_given(parser, "max-overhead")))
		return usage_error("--exact counts every allocation, which conflicts with --%s; "
				   "give just one",
				   options->sample_rate > 1 ? "sample-rate" : "max-overhead");
	if (options->no_probes && probe_option_of(parser))
		return usage_error(
			"--%s needs probes, which conflicts with --no-probes; give just one",
			probe_option_of(parser));
	if (options->min_size_bytes > options->max_size_bytes)
		return usage_error("--min-size is above --max-size, so nothing would match");
	if (options->target.no_children && target != TARGET_PID && target != TARGET_COMMAND)
		return usage_error("--no-children needs -p or -c");
	if (options->output_path && g_strcmp0(options->output_path, options->record_path) == 0)
		return usage_error("--output and --record name the same file; give each its own");
	if (options->token_path && !options->listen)
		return usage_error("--token-file needs --listen");
	return 0;
}

static int interpret(struct parser *parser)
{
	struct options *options = parser->options;
	char **words = (char **)parser->words->pdata;
	u32 count = parser->words->len;
	struct address address;

	options->command = was_given(parser, "help")      ? COMMAND_HELP
			   : was_given(parser, "version") ? COMMAND_VERSION
							  : command_named(parser->words);
	if (options->command == COMMAND_HELP || options->command == COMMAND_VERSION)
		return 0;
	if (path_codes_fill(options) || check_conflicts(parser) ||
	    (options->listen && address_parse(options->listen, &address)))
		return -EINVAL;
	if (was_given(parser, "json"))
		options->format = FORMAT_JSON;
	if (was_given(parser, "max-overhead"))
		options->later_overhead_pct = options->max_overhead_pct;
	if (was_given(parser, "combined-only"))
		options->view.show_allocs = false;
	options->needs_probes = probe_option_of(parser);
	options->view.keep_young |= !options->older_ms;
	if (count && words[0] == parser->after_pid &&
	    pids_check_interval(&options->target, words[0]))
		return -EINVAL;
	options->view.whole_run =
		options->command == COMMAND_REPORT || options->command == COMMAND_CHECK;
	if (options->command == COMMAND_TOP)
		return take_top_words(options, words + 1, count - 1);
	if (options->command == COMMAND_WATCH)
		return take_schedule(options, words, count);
	return (options->command == COMMAND_CHECK ? take_schedule : take_files)(options, words + 1,
										count - 1);
}

int options_parse(int argc, char **argv, struct options *options)
{
	g_autoptr(GPtrArray) words = g_ptr_array_new();
	struct parser parser = {.options = options, .next = argv + MIN(argc, 1), .words = words};

	*options = (struct options){
		.view = {.layers = ALL_LAYERS, .top = 10},
		.interval_s = 5,
		.older_ms = 500,
		.max_size_bytes = UINT64_MAX,
		.sample_rate = 1,
		.max_overhead_pct = 5,
		.later_overhead_pct = 1,
		.warm_up_s = UNKNOWN,
	};

	int error = read_arguments(&parser) ?: interpret(&parser);

	if (error)
		options_clear(options);
	return error;
}

void options_clear(struct options *options)
{
	g_clear_pointer(&options->target.more_pids, g_array_unref);
	g_clear_pointer(&options->target.own_names, g_ptr_array_unref);
	g_free(options->files);
	g_free(options->owned_paths[0]);
	g_free(options->owned_paths[1]);
	if (options->owns_argv)
		g_strfreev(options->target.argv);
	*options = (struct options){0};
}
