/*
 * Makes a snapshot from the tracker: first each process, then the host memory totals and the
 * out-of-memory incidents.
 */
#include "tracker/make_snapshot.h"

#include "tracker/intermittent_tracing.h"
#include "tracker/oom_history.h"
#include "tracker/tracking_modes.h"

/* A layer that is tracked exactly again is reported as sampled while any sampled block is live. */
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

static void extrapolate_windows(const struct tracked_process *process, GArray *rows, u32 first_row)
{
	for (u32 i = first_row; i < rows->len; i++) {
		struct row *row = &g_array_index(rows, struct row, i);
		enum source source = row->layer == LAYER_HEAP   ? SOURCE_HEAP
				     : row->layer == LAYER_MMAP ? SOURCE_MAPPINGS
				     : row->on_device           ? SOURCE_DEVICE_TENSORS
								: SOURCE_HOST_TENSORS;
		double seconds = row->windowed ? windows_recorded_s(&process->sources[source]) : 0;

		row->growth_bytes_per_s = seconds > 0 ? (double)row->bytes / seconds : 0;
	}
}

/* The longest time for which an allocator was loaded in the process without its probes. */
static double attach_gap_s(const struct tracked_process *process)
{
	u64 gap_ns = 0;

	for (int source = 0; source < UPROBE_SOURCE_COUNT; source++) {
		const struct source_tracker *status = &process->sources[source];
		u64 due_ns = MAX(process->born_ns, status->mapped_ns);
		u64 live_ns = status->since_ns ?: process->exited_ns;

		if (status->planned && due_ns && live_ns > due_ns && !status->restarts)
			gap_ns = MAX(gap_ns, live_ns - due_ns);
	}
	/* The gap is shown in whole milliseconds, so raise a shorter one to 1 ms, not 0. */
	return (double)(gap_ns ? MAX(gap_ns, NS_PER_MS) : 0) / NS_PER_S;
}

static void describe_process(const struct tracker *tracker, const struct tracked_process *process,
			     const struct allocations_query *query, struct snapshot *snapshot)
{
	const struct status_fact *status = &process->status;
	const struct residence *residence = &process->residence;
	u32 first_row = snapshot->rows->len;
	struct process out = {
		.pid = process->pid,
		.parent_pid = status->parent_pid,
		.serial = process->serial,
		.rank = UNKNOWN,
		.local_rank = UNKNOWN,
		.world_size = UNKNOWN,
		.comm = snapshot_string(snapshot, status->comm),
		.cgroup = snapshot_string(snapshot, status->cgroup),
		.allocator = snapshot_string(snapshot, status->allocator),
		.python = snapshot_string(snapshot, status->python),
		.exited = process->exited_ns,
		.overhead_pct = status->overhead_pct,
		.attach_gap_s = attach_gap_s(process),
		.age_when_seen_s = process->born_ns ? 0 : status->age_when_seen_s,
		.threads = status->threads,
		.on_standby = status->on_standby,
		.rss_bytes = status->rss_bytes,
		.private_rss_bytes = status->private_rss_bytes,
		.code_bytes = status->code_bytes,
		.module_count = status->module_count,
		.resident_bytes =
			residence->known
				? MAX(residence->usage.resident_bytes + status->unscanned_bytes, 0)
				: UNKNOWN,
		.trimmable_bytes =
			residence->walked_heap ? residence->tally.trimmable_bytes : UNKNOWN,
	};

	memcpy(out.pool_bytes, residence->tally.bytes, sizeof(out.pool_bytes));
	modes_describe(&tracker->options, process, &out);
	allocations_describe(process->allocations, query, &out, snapshot);
	admit_estimates(&out, snapshot->rows, first_row);
	extrapolate_windows(process, snapshot->rows, first_row);
	g_array_append_val(snapshot->processes, out);
	if (process->gpu)
		gpu_tracker_describe(process->gpu, first_row, tracker->start_ns, snapshot);
	if (process->host_steps)
		host_steps_describe(process->host_steps, process->pid, tracker->start_ns, snapshot);
	snapshot->accuracy.mode = MAX(snapshot->accuracy.mode, out.mode);
	snapshot->accuracy.overhead_pct = MAX(snapshot->accuracy.overhead_pct, out.overhead_pct);
}

struct snapshot *tracker_snapshot(const struct tracker *tracker, const struct tracker_query *query)
{
	struct snapshot *snapshot = snapshot_new();
	bool has_ended = !tracker_live_count(tracker) &&
			 (query->is_last || !tracker->options.follows_cgroup);
	/* Ignore --older after exit: what a process held then is never freed, however young. */
	struct allocations_query rows = {query->now_ns, tracker->start_ns,
					 has_ended ? 0 : query->older_ns, query->with_blocks};

	snapshot->elapsed_s = tracker_elapsed_s(tracker, query->now_ns);
	snapshot->layers = tracker->options.layers;
	snapshot->by_container = tracker->options.follows_cgroup;
	for_each_process(process, tracker->processes)
		if (!process->exited_ns || (has_ended && !snapshot_process(snapshot, process->pid)))
			describe_process(tracker, process, &rows, snapshot);
	snapshot->account = account_describe(&tracker->options, &tracker->baseline,
					     tracker->processes, has_ended);
	incidents_describe(tracker->incidents, snapshot);
	return snapshot;
}
