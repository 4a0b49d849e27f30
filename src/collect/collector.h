/*
 * The collector does all the I/O of watching a target. It turns events and readings into facts for
 * the tracker, and asks the tracker for samples. Only one thread may use it.
 */
#pragma once

#include "census/holders.h"
#include "collect/options.h"

struct collector;

/*
 * Loads the BPF programs and attaches to every process of the target; a command is watched from
 * its exec. `holders` may be NULL, and must be closed first. Logs why it fails.
 */
int collector_open(const struct collector_options *options, struct selector *selector,
		   struct catalog *catalog, struct holders *holders, struct collector **out);
void collector_close(struct collector *collector);

/* Returns a descriptor that is readable while events are pending, or -1 without probes. */
int collector_fd(const struct collector *collector);
void collector_poll(struct collector *collector);
/* Detach and reattach the probes. After a resume, allocations are counted from zero again. */
void collector_suspend(struct collector *collector);
void collector_resume(struct collector *collector);
/* Frees what can be read again, such as debug information. */
void collector_trim(struct collector *collector);
/*
 * Unloads the probes and frees their memory; the watch continues with counters only. Returns false
 * if no probes were loaded.
 */
bool collector_unload_probes(struct collector *collector);
/* Loads the probes if they are off only for lack of memory and the memory quota has room. */
void collector_reload_probes(struct collector *collector);
/* Whether the last watched process has exited and no other can join the target. */
bool collector_is_done(struct collector *collector);
/* Whether we were sent SIGSTOP, and were woken only to detach the probes before stopping. */
bool collector_owes_stop(const struct collector *collector);
/* Fails, and logs a one-line reason, if these options can measure nothing in the target. */
int collector_check(struct collector *collector);

struct sample_options {
	u64 older_ns;
	bool with_blocks;
	enum segment_listing segments;
	bool is_last; /* be up to date whatever it costs, and show processes that have just ended */
};

struct snapshot *collector_sample(struct collector *collector,
				  const struct sample_options *options);
/*
 * Acts on the diagnosis of the last sample: starts or stops fork and tmpfs sampling and the
 * kernel layer, and moves processes into or out of standby. Returns whether everything is on
 * standby.
 */
bool collector_follow_up(struct collector *collector, const struct snapshot *judged);

/*
 * The callbacks of a struct probe_source, through which a census asks about probed blocks. Their
 * context is a collector.
 */
s32 collector_device_at(void *collector, pid_t pid, s32 ordinal);
GArray *collector_recent_blocks(void *collector, pid_t pid, double age_s);
bool collector_block_is_live(void *collector, pid_t pid, const struct probed_block *block);
