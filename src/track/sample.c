/* Makes a snapshot of all that the tracker knows. */
#include "base/clock.h"
#include "track/tracker_private.h"

#define MEMBERS_PERIOD_NS (2 * NS_PER_S)
#define CGROUP_PERIOD_NS (10 * NS_PER_S)
/* Processes that end this close to the last one are in the last report. */
#define LINGER_NS (NS_PER_S / 2)
/* A process that /proc has lost for this many samples has exited without our hearing of it. */
#define MAX_MISSED_SAMPLES 4

static void read_process(struct tracker *tracker, struct tracked *process, u64 now_ns)
{
	struct proc_status status;

	process->overhead_pct = governor_overhead_pct(tracker->governor, process->governed);
	int error = proc_read_status(process->pid, &status);

	/* Our own want of descriptors or memory says nothing of the process. */
	if (error == -EMFILE || error == -ENFILE || error == -ENOMEM)
		return;
	if (error || !status.rss_bytes) {
		if (++process->missed_samples >= MAX_MISSED_SAMPLES) {
			kernel_unwatch(tracker->context.kernel, process->pid);
			members_retire(tracker, process, now_ns);
		}
		return;
	}
	probing_follow_thread(tracker, process, status.live_thread);
	process->status = status;
	process->missed_samples = 0;
	space_check_code(process);
	if (now_ns < process->cgroup_read_ns + CGROUP_PERIOD_NS && process->cgroup_read_ns)
		return;
	char *cgroup = cgroups_path_of(tracker->cgroups, process->pid);

	process->cgroup_read_ns = now_ns;
	if (cgroup) {
		g_free(process->cgroup);
		process->cgroup = cgroup;
	}
}

/* A layer that is exact again stays an estimate for as long as a sampled block lives. */
static void admit_estimates(struct process *process, const GArray *rows, u32 first_row)
{
	for (u32 i = first_row; i < rows->len; i++) {
		const struct row *row = &g_array_index(rows, struct row, i);
		struct layer_state *layer = &process->layers[row->layer];

		if (!row->error_bytes || row->layer == LAYER_PAGES)
			continue;
		layer->mode = MAX(layer->mode, MODE_SAMPLED);
		process->mode = MAX(process->mode, MODE_SAMPLED);
	}
}

static void extrapolate_windows(const struct tracked *process, GArray *rows, u32 first_row)
{
	for (u32 i = first_row; i < rows->len; i++) {
		struct row *row = &g_array_index(rows, struct row, i);
		enum source source = row->layer == LAYER_HEAP   ? SOURCE_HEAP
				     : row->layer == LAYER_MMAP ? SOURCE_MAPPINGS
				     : row->on_device           ? SOURCE_DEVICE_TENSORS
								: SOURCE_HOST_TENSORS;
		double seconds = row->windowed ? windows_recorded_s(process, source) : 0;

		row->growth_bytes_per_s = seconds > 0 ? (double)row->bytes / seconds : 0;
	}
}

/* The longest that an allocator was in the process before its probes were. */
static double attach_gap_s(const struct tracked *process)
{
	u64 gap_ns = 0;

	for (int source = 0; source < UPROBE_SOURCE_COUNT; source++) {
		const struct source_status *status = &process->sources[source];
		u64 due_ns = MAX(process->born_ns, status->mapped_ns);
		u64 live_ns = status->since_ns ?: process->exited_ns;

		if (status->planned && due_ns && live_ns > due_ns && !status->restarts)
			gap_ns = MAX(gap_ns, live_ns - due_ns);
	}
	return (double)gap_ns / NS_PER_S;
}

static void describe_process(struct tracker *tracker, struct tracked *process,
			     const struct ledger_query *query, struct snapshot *snapshot)
{
	const struct module *allocator = image_allocator(process->image);
	const struct residence *residence = &process->residence;
	u32 first_row = snapshot->rows->len;
	struct process out = {
		.pid = process->pid,
		.parent_pid = process->status.parent_pid,
		.serial = process->serial,
		.comm = snapshot_string(snapshot, process->status.comm),
		.cgroup = snapshot_string(snapshot, process->cgroup),
		.allocator = allocator ? allocator->plan->allocator : NULL,
		.python = process->image->python
				  ? snapshot_string(snapshot, process->image->python->version)
				  : NULL,
		.exited = process->exited_ns,
		.overhead_pct = process->overhead_pct,
		.attach_gap_s = attach_gap_s(process),
		.rss_bytes = process->status.rss_bytes,
		.resident_bytes = residence->known ? residence->usage.resident_bytes : UNKNOWN,
		.trimmable_bytes =
			residence->trimmable ? residence->tally.trimmable_bytes : UNKNOWN,
	};

	modes_describe(tracker, process, &out);
	ledger_describe(process->ledger, query, &out, snapshot);
	admit_estimates(&out, snapshot->rows, first_row);
	extrapolate_windows(process, snapshot->rows, first_row);
	g_array_append_val(snapshot->processes, out);
	if (process->gpu)
		devices_describe(tracker, process, query->with_blocks, snapshot);
	notes_describe_process(tracker, process, snapshot);
	snapshot->accuracy.mode = MAX(snapshot->accuracy.mode, out.mode);
	snapshot->accuracy.overhead_pct = MAX(snapshot->accuracy.overhead_pct, out.overhead_pct);
}

static void catch_up(struct tracker *tracker, bool is_last)
{
	bool follows_cgroup = tracker->options.target.kind > TARGET_COMMAND;

	tracker_poll(tracker);
	u64 now_ns = monotonic_ns(), last_exit_ns = 0;

	tracker_recover(tracker, now_ns, is_last);
	if (follows_cgroup && now_ns >= tracker->members_due_ns) {
		tracker->members_due_ns = now_ns + MEMBERS_PERIOD_NS;
		members_reconcile(tracker, false);
	}
	for_each_tracked(process, tracker) {
		if (!process->exited_ns)
			read_process(tracker, process, now_ns);
		last_exit_ns = MAX(last_exit_ns, process->exited_ns);
	}
	members_sweep(tracker, (g_hash_table_size(tracker->by_pid) || follows_cgroup
					? now_ns
					: MAX(last_exit_ns, LINGER_NS)) -
				       LINGER_NS);
	residence_update(tracker, now_ns, is_last);
	/* A scan takes a while, and what was sent meanwhile is no newer than what it saw. */
	tracker_poll(tracker);
	modules_tidy(tracker->context.modules, now_ns);
}

struct snapshot *tracker_sample(struct tracker *tracker, const struct sample_options *options)
{
	struct snapshot *snapshot = snapshot_new();

	catch_up(tracker, options->is_last);
	bool has_ended = !g_hash_table_size(tracker->by_pid) &&
			 (options->is_last || tracker->options.target.kind <= TARGET_COMMAND);
	struct ledger_query query = {monotonic_ns(), tracker->start_ns, options->older_ns,
				     options->with_blocks};

	snapshot->unix_time_ms = g_get_real_time() / 1000;
	snapshot->elapsed_s = tracker_elapsed_s(tracker, query.now_ns);
	snapshot->layers = tracker->options.layers;
	snapshot->by_container = tracker->options.target.kind > TARGET_COMMAND;
	snapshot->accuracy.stacks = tracker->past_unwinds;
	snapshot->accuracy.truncated_stacks = tracker->past_truncated_unwinds;
	/* What a process held at its end will never be freed, however young it is. */
	if (has_ended)
		query.older_ns = 0;
	for_each_tracked(process, tracker) {
		snapshot->accuracy.stacks += process->state->unwinds;
		snapshot->accuracy.truncated_stacks += process->state->truncated_unwinds;
		if (process->exited_ns ? has_ended && !snapshot_process(snapshot, process->pid)
				       : true)
			describe_process(tracker, process, &query, snapshot);
	}
	account_describe(tracker, has_ended, &snapshot->account);
	incidents_describe(tracker, snapshot);
	cgroups_describe(tracker->cgroups, snapshot);
	notes_describe(tracker, snapshot);
	return snapshot;
}
