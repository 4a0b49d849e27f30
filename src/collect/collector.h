/* Follows the target's processes: events in, snapshots out. For one thread to use. */
#pragma once

#include "census/holders.h"
#include "target/selector.h"

struct tracker_options {
	struct target_options target;
	u32 layers;
	double max_overhead_pct; /* 0 for no limit and no sampling */
	u64 min_size_bytes, max_size_bytes;
	u32 sample_rate;
	u32 max_blocks; /* 0 for the default */
	const char *object, *symbols_prefix;
	bool trace;
	const GPtrArray *command_files; /* for a command: see program_files() */
};

struct tracker;

/*
 * Loads the BPF programs and attaches to every process of the target; a command is watched from
 * its exec. `holders` may be NULL, and must be closed first. Logs why it fails.
 */
int tracker_open(const struct tracker_options *options, struct selector *selector,
		 struct catalog *catalog, struct holders *holders, struct tracker **out);
void tracker_close(struct tracker *tracker);

/* Readable while events wait. */
int tracker_fd(const struct tracker *tracker);
void tracker_poll(struct tracker *tracker);
/* Takes the probes off, and puts them back. The layers that they feed then start afresh. */
void tracker_suspend(struct tracker *tracker);
void tracker_resume(struct tracker *tracker);
/* Whether the last process has gone, and no other can come. */
bool tracker_is_done(struct tracker *tracker);
/* When the command was last sent that signal, by anybody; or 0. */
u64 tracker_command_signalled_ns(const struct tracker *tracker, int signal_number);
/* Says, in one line, why nothing can be learnt of the target with these options. */
int tracker_check(struct tracker *tracker);

struct sample_options {
	u64 older_ns;
	bool with_blocks;
	bool is_last; /* be up to date whatever it costs, and show processes that have just ended */
};

struct snapshot *tracker_sample(struct tracker *tracker, const struct sample_options *options);
