/* The command line, parsed and checked. */
#pragma once

#include "cli/values.h"
#include "model/filter_and_sort.h"
#include "target/selector.h"

enum exit_code {
	EXIT_DONE = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
	EXIT_LEAK = 3,
	EXIT_TOO_SHORT = 4,
	EXIT_COMMAND_FAILED = 5,
	EXIT_PEAK = 6,
};

enum command {
	COMMAND_WATCH,
	COMMAND_REPORT,
	COMMAND_DIFF,
	COMMAND_DOCTOR,
	COMMAND_CENSUS,
	COMMAND_CHECK,
	COMMAND_TOP,
	COMMAND_HELP,
	COMMAND_VERSION,
};

enum format {
	FORMAT_TEXT,
	FORMAT_JSON,
	FORMAT_HTML,
	FORMAT_PPROF,
	FORMAT_FOLDED,
	FORMAT_BCC,
	FORMAT_TORCH_SNAPSHOT,
};

struct options {
	enum command command;
	struct target_options target;
	struct view_options view;

	double interval_s;
	u64 count; /* how many reports to print; 0 for no limit */
	u64 older_ms;
	u64 min_size_bytes, max_size_bytes; /* UINT64_MAX for no maximum */
	u32 sample_rate;                    /* keep one allocation in this many */
	const char *object;                 /* --obj, or NULL */
	const char *symbols_prefix;         /* --symbols-prefix, or NULL */
	bool trace;
	bool exact;
	double max_overhead_pct, later_overhead_pct; /* in a process's first minute, and after it */
	bool standby;
	bool no_probes;
	bool needs_probes; /* an option that requires probes was given */
	u32 max_blocks;    /* 0 for the default */
	bool no_holders, no_census;
	u64 alert_bytes; /* 0 for none */
	bool fail_on_leak;
	double warm_up_s; /* --warmup; or UNKNOWN */
	u64 tolerated_bytes;
	u64 max_peak_bytes, max_gpu_peak_bytes; /* 0 for no limit */

	enum format format;
	bool brief;
	const char *output_path, *record_path, *listen, *token_path;
	char *owned_paths[2]; /* output_path and record_path with their % codes expanded */
	bool force;           /* existing files may be overwritten */

	/* For report and diff. */
	const char **files;
	u32 file_count;
	struct moment at[2];
	u32 at_count;
	bool rejudge;

	bool top_given, older_given, by_given, layers_given, names_kernel_layer;
	bool owns_argv; /* `target.argv` was split from --command */
};

static inline bool command_watches(enum command command)
{
	return command == COMMAND_WATCH || command == COMMAND_CHECK;
}

/* Logs one line and returns -EINVAL on bad usage. Strings point into `argv`. */
int options_parse(int argc, char **argv, struct options *options);
void options_clear(struct options *options);
/* The text of --help. */
void options_help(GString *out);
