/* The table of options, what each does with its value, and the help that is made from it. */
#include "cli/option_table.h"

#include "cli/pids.h"

#define FOR_READING (FOR_REPORT | FOR_DIFF)
#define FOR_SHOWING (FOR_WATCH | FOR_READING)
#define FOR_ALL (FOR_SHOWING | FOR_DOCTOR | FOR_CENSUS | FOR_TOP)
#define FLAG(member) .flag = offsetof(struct options, member)
#define A_SIZE "a size such as 4096, 100M or 1.5GiB"

const char *const format_names[] = {"text",   "json", "html",          "pprof",
				    "folded", "bcc",  "torch-snapshot"};

static bool parse_positive(const char *text, u32 most, u32 *out)
{
	u64 value;

	if (!parse_count(text, most, &value) || !value)
		return false;
	*out = value;
	return true;
}

static const char *set_pid(struct options *options, const char *value)
{
	options->target.kind = TARGET_PID;
	return pids_add(&options->target, value) ? NULL
						 : "a process id, or several with commas between";
}

static const char *set_command(struct options *options, const char *value)
{
	options->target.kind = TARGET_COMMAND;
	options->target.argv = split_command(value);
	options->owns_argv = true;
	return options->target.argv ? NULL : "a command, with every quote closed";
}

static const char *set_cgroup(struct options *options, const char *value)
{
	options->target.kind = TARGET_CGROUP;
	options->target.name = value;
	return NULL;
}

static const char *set_container(struct options *options, const char *value)
{
	options->target.kind = TARGET_CONTAINER;
	options->target.name = value;
	return NULL;
}

static const char *set_all(struct options *options, G_GNUC_UNUSED const char *value)
{
	options->target.kind = TARGET_ALL;
	return NULL;
}

static const char *set_layers(struct options *options, const char *value)
{
	g_auto(GStrv) names = g_strsplit(value, ",", -1);

	options->view.layers = 0;
	options->layers_given = true;
	for (char **name = names; *name; name++) {
		int layer = name_index(layer_names, LAYER_COUNT, g_strstrip(*name));

		if (layer < 0 && !g_str_equal(*name, "all"))
			return "a list from heap,mmap,pages,gpu,pinned,tensor,kernel";
		options->view.layers |= layer < 0 ? ALL_LAYERS : LAYER_BIT(layer);
		options->names_kernel_layer |= layer == LAYER_KERNEL;
	}
	return NULL;
}

static const char *set_min_size(struct options *options, const char *value)
{
	return parse_size(value, &options->min_size_bytes) ? NULL : A_SIZE;
}

static const char *set_max_size(struct options *options, const char *value)
{
	return parse_size(value, &options->max_size_bytes) ? NULL : A_SIZE;
}

static const char *set_alert(struct options *options, const char *value)
{
	return parse_size(value, &options->alert_bytes) && options->alert_bytes ? NULL : A_SIZE;
}

static const char *set_sample_rate(struct options *options, const char *value)
{
	return parse_positive(value, INT32_MAX, &options->sample_rate) ? NULL
								       : "a whole number from 1";
}

static const char *set_max_blocks(struct options *options, const char *value)
{
	return parse_positive(value, 1 << 27, &options->max_blocks)
		       ? NULL
		       : "a whole number from 1 to 134217728";
}

static const char *set_max_overhead(struct options *options, const char *value)
{
	g_autofree char *number = g_strndup(value, strlen(value) - g_str_has_suffix(value, "%"));

	return parse_decimal(number, &options->max_overhead_pct) && options->max_overhead_pct > 0
		       ? NULL
		       : "a percentage above 0";
}

static const char *set_object(struct options *options, const char *value)
{
	options->object = value;
	return NULL;
}

static const char *set_prefix(struct options *options, const char *value)
{
	options->symbols_prefix = value;
	return NULL;
}

static const char *set_top(struct options *options, const char *value)
{
	u64 top = 0;
	bool valid = parse_count(value, UINT32_MAX, &top);

	options->view.top = top;
	options->top_given = true;
	return valid ? NULL : "a whole number (0 for all)";
}

static const char *set_older(struct options *options, const char *value)
{
	options->older_given = true;
	return parse_count(value, UINT32_MAX, &options->older_ms) ? NULL
								  : "a number of milliseconds";
}

static const char *set_by(struct options *options, const char *value)
{
	int by = name_index(grouping_names, GROUPING_COUNT, value);

	options->view.by = MAX(by, 0);
	options->by_given = true;
	return by < 0 ? "stack, line, function, process or cgroup" : NULL;
}

static const char *set_sort(struct options *options, const char *value)
{
	int sort = name_index(sort_order_names, SORT_ORDER_COUNT, value);

	options->view.sort = MAX(sort, 0);
	return sort < 0 ? "size, count or growth" : NULL;
}

static const char *set_format(struct options *options, const char *value)
{
	int format = name_index(format_names, FORMAT_COUNT, value);

	options->format = MAX(format, 0);
	return format < 0 ? "text, json, html, pprof, folded, bcc or torch-snapshot" : NULL;
}

static const char *set_output(struct options *options, const char *value)
{
	bool is_stdout = g_str_equal(value, "-") || g_str_equal(value, "/dev/stdout");

	options->output_path = is_stdout ? NULL : value;
	return NULL;
}

static const char *set_record(struct options *options, const char *value)
{
	options->record_path = value;
	return g_str_equal(value, "-") ? "the name of a file" : NULL;
}

static const char *set_listen(struct options *options, const char *value)
{
	options->listen = value;
	return NULL;
}

static const char *set_token_file(struct options *options, const char *value)
{
	options->token_path = value;
	return NULL;
}

static const char *set_at(struct options *options, const char *value)
{
	if (options->at_count == G_N_ELEMENTS(options->at))
		return "to be given at most twice";
	return parse_moment(value, &options->at[options->at_count++])
		       ? NULL
		       : "a time such as 90s, 1h30m, -10m, 03:15, 2026-12-25T03:15, first or last";
}

static const char *set_own(struct options *options, const char *value)
{
	options->target.own_names = options->target.own_names ?: g_ptr_array_new();
	g_ptr_array_add(options->target.own_names, (void *)value);
	return NULL;
}

static const char *set_warm_up(struct options *options, const char *value)
{
	return parse_duration(value, &options->warm_up_s) ? NULL : "a time such as 30, 90s or 5m";
}

static const char *set_tolerate(struct options *options, const char *value)
{
	return parse_size(value, &options->tolerated_bytes) ? NULL : A_SIZE;
}

static const char *set_limit(const char *value, u64 *bytes)
{
	return !parse_size(value, bytes) ? A_SIZE : *bytes ? NULL : "a size above 0";
}

static const char *set_max_peak(struct options *options, const char *value)
{
	return set_limit(value, &options->max_peak_bytes);
}

static const char *set_max_gpu_peak(struct options *options, const char *value)
{
	return set_limit(value, &options->max_gpu_peak_bytes);
}

/* For options that store nothing: the parser only checks whether they were given. */
static const char *set_nothing(G_GNUC_UNUSED struct options *options,
			       G_GNUC_UNUSED const char *value)
{
	return NULL;
}

const struct option_spec option_table[] = {
	{"pid", 'p', "PID[,PID]", FOR_ALL, "these processes and their descendants", .set = set_pid,
	 .heading = "Target"},
	{"command", 'c', "CMD", FOR_WATCH, "run CMD as the sudo user; or: -- CMD ARG...",
	 .set = set_command},
	{"cgroup", 0, "PATH", FOR_SHOWING | FOR_TOP | FOR_CENSUS,
	 "every process in a cgroup and below it", .set = set_cgroup},
	{"container", 0, "ID", FOR_SHOWING | FOR_TOP | FOR_CENSUS,
	 "a container, by a prefix of its id", .set = set_container},
	{"all", 0, NULL, FOR_WATCH | FOR_TOP | FOR_CENSUS, "the whole machine", .set = set_all},
	{"no-children", 0, NULL, FOR_SHOWING | FOR_TOP | FOR_CENSUS,
	 "with -p or -c: leave out the descendants", FLAG(target.no_children)},

	{"layers", 0, "LIST", FOR_SHOWING | FOR_TOP,
	 "any of heap,mmap,pages,gpu,pinned,tensor,kernel (all)", .set = set_layers,
	 .heading = "What to track"},
	{"min-size", 'z', "SIZE", FOR_SHOWING, "only allocations of at least SIZE",
	 .set = set_min_size},
	{"max-size", 'Z', "SIZE", FOR_SHOWING, "only allocations of at most SIZE",
	 .set = set_max_size},
	{"sample-rate", 's', "N", FOR_WATCH, "track one allocation in N", .set = set_sample_rate},
	{"max-overhead", 0, "PCT", FOR_WATCH | FOR_TOP,
	 "most slowdown in percent (5 at first, then 1)", .set = set_max_overhead},
	{"exact", 0, NULL, FOR_WATCH | FOR_TOP, "count every allocation, whatever it costs",
	 FLAG(exact)},
	{"standby", 0, NULL, FOR_WATCH | FOR_TOP, "attach probes only while something grows",
	 FLAG(standby)},
	{"no-probes", 0, NULL, FOR_WATCH | FOR_TOP,
	 "use no BPF: verdicts and holders, but no stacks", FLAG(no_probes)},
	{"max-blocks", 0, "N", FOR_WATCH, "beyond N live blocks, degrade to sampling",
	 .set = set_max_blocks},
	{"obj", 'O', "FILE", FOR_WATCH, "probe the allocator in this library or program",
	 .set = set_object},
	{"symbols-prefix", 'S', "PREFIX", FOR_WATCH,
	 "prefix of the allocator's functions, such as je_", .set = set_prefix},
	{"own", 0, "NAME|PATH", FOR_WATCH | FOR_TOP | FOR_CENSUS,
	 "this package or folder is your own code", .set = set_own},
	{"no-holders", 0, NULL, FOR_WATCH | FOR_TOP, "do not look for Python containers that grow",
	 FLAG(no_holders)},
	{"no-census", 0, NULL, FOR_WATCH, "leave the census out of live reports", FLAG(no_census)},

	{"top", 'T', "N", FOR_SHOWING | FOR_TOP | FOR_CENSUS,
	 "rows per layer, or owners; 0 for all (10)", .set = set_top, .heading = "What to show"},
	{"older", 'o', "MS", FOR_SHOWING, "list only blocks older than MS ms (500)",
	 .set = set_older},
	{"by", 0, "GROUP", FOR_SHOWING, "stack, line, function, process or cgroup (stack)",
	 .set = set_by},
	{"sort", 0, "ORDER", FOR_SHOWING, "size, count or growth (size)", .set = set_sort},
	{"peak", 0, NULL, FOR_SHOWING, "what was held at the high-water mark", FLAG(view.peak)},
	{"show-allocs", 'a', NULL, FOR_WATCH | FOR_REPORT,
	 "list each block's address, size and age", FLAG(view.show_allocs)},
	{"combined-only", 'C', NULL, FOR_SHOWING, "only sums per stack, over blocks of any age",
	 FLAG(view.keep_young)},
	{"trace", 't', NULL, FOR_WATCH, "print each allocation and free", FLAG(trace)},
	{"at", 0, "TIME", FOR_READING | FOR_TOP, "in a recording: 90s, -10m, 03:15, first, last",
	 .set = set_at},
	{"rejudge", 0, NULL, FOR_REPORT, "rerun the diagnosis on a recording's samples",
	 FLAG(rejudge)},
	{"verbose", 'v', NULL, FOR_ALL, "every frame, and details of any failure",
	 FLAG(view.verbose)},

	{"format", 0, "FORMAT", FOR_SHOWING | FOR_CENSUS,
	 "text json html pprof folded bcc torch-snapshot", .set = set_format,
	 .heading = "Where it goes"},
	{"json", 0, NULL, FOR_SHOWING | FOR_CENSUS, "the same as --format json",
	 .set = set_nothing},
	{"brief", 0, NULL, FOR_WATCH | FOR_REPORT, "only findings, as they come, change and end",
	 FLAG(brief)},
	{"output", 0, "FILE", FOR_SHOWING | FOR_CENSUS, "write reports to FILE, not to stdout",
	 .set = set_output},
	{"record", 0, "FILE", FOR_WATCH | FOR_CENSUS,
	 "also keep every report in FILE; %h is the host", .set = set_record},
	{"force", 0, NULL, FOR_SHOWING | FOR_CENSUS, "let --output and --record overwrite a file",
	 FLAG(force)},
	{"listen", 0, "[ADDR:]PORT", FOR_WATCH, "serve the page and /metrics; or on unix:PATH",
	 .set = set_listen},
	{"token-file", 0, "FILE", FOR_WATCH, "serve only to clients with the token in FILE",
	 .set = set_token_file},
	{"alert", 0, "SIZE", FOR_WATCH | FOR_REPORT, "warn when one row has grown by SIZE",
	 .set = set_alert},
	{"fail-on-leak", 0, NULL, (FOR_WATCH & ~FOR_CHECK) | FOR_REPORT,
	 "exit 3 if the last report has a leak finding", FLAG(fail_on_leak)},

	{"warmup", 0, "TIME", FOR_CHECK, "ignore the first TIME (until imports and loads end)",
	 .set = set_warm_up, .heading = "For check"},
	{"tolerate", 0, "SIZE", FOR_CHECK, "pass a job that grew by less than SIZE (0)",
	 .set = set_tolerate},
	{"max-peak", 0, "SIZE", FOR_CHECK, "fail if host memory ever passes SIZE",
	 .set = set_max_peak},
	{"max-gpu-peak", 0, "SIZE", FOR_CHECK, "fail if the tensors on any GPU ever pass SIZE",
	 .set = set_max_gpu_peak},

	{"help", 'h', NULL, FOR_ALL, "show this help", .set = set_nothing, .heading = "About"},
	{"version", 'V', NULL, FOR_ALL, "show the version", .set = set_nothing},

	{"percpu", 'P', .set = set_nothing},
	/* These two are accepted and ignored, for scripts written for bcc's memleak. */
	{"wa-missing-free", 'F', NULL, FOR_WATCH, .set = set_nothing},
	{"perf-max-stack-depth", 0, "N", FOR_WATCH, .set = set_nothing},
	{0},
};

void options_help(GString *out)
{
	g_string_append(
		out,
		"Usage: memleak-gpu TARGET [options] [INTERVAL [COUNT]]\n"
		"       memleak-gpu census TARGET [options]   what holds the memory now; no "
		"probes\n"
		"       memleak-gpu check TARGET [options]    for CI: fail if memory keeps "
		"growing\n"
		"       memleak-gpu top [TARGET | FILE]       a full-screen view\n"
		"       memleak-gpu report FILE... [options]  show recordings; needs no root\n"
		"       memleak-gpu diff OLD [NEW] [options]  what changed between two moments\n"
		"       memleak-gpu doctor [-p PID]           what works here, and how to fix the "
		"rest\n"
		"\n"
		"Says which line holds a job's memory, host or GPU, and whether it is a leak.\n"
		"Reports every INTERVAL seconds (5), COUNT times (no end).\n");
	for (const struct option_spec *spec = option_table; spec->help; spec++) {
		g_autofree char *usage = g_strjoin(" ", spec->name, spec->value, NULL);

		if (spec->heading)
			g_string_append_printf(out, "\n%s:\n", spec->heading);
		if (spec->letter)
			g_string_append_printf(out, "  -%c, ", spec->letter);
		else
			g_string_append(out, "      ");
		g_string_append_printf(out, "--%-21s  %s\n", usage, spec->help);
	}
	g_string_append(
		out, "\nExamples:\n"
		     "  sudo memleak-gpu -p 812\n"
		     "  sudo memleak-gpu --record night.rec -- python train.py\n"
		     "  memleak-gpu report night.rec --format html --output night.html\n"
		     "\nSizes: 4096, 100M, 1.5GiB. Exit: 0 done, 1 failed, 2 bad usage, 3 leak.\n"
		     "check: 3 it kept growing, 4 too short to judge, 5 the command failed,\n      "
		     " 6 its peak was over the limit.\n");
}
