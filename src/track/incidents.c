/* Findings that are made at the instant when memory runs out, and kept for later reports. */
#include "base/clock.h"
#include "base/text.h"
#include "track/tracker_private.h"

#define MAX_INCIDENTS 32

static struct finding *finding_of(const struct snapshot *incident)
{
	return &g_array_index(incident->findings, struct finding, 0);
}

/* A newer incident takes the place of one of the same kind, process and device. */
static void keep(struct tracker *tracker, const struct tracked *process, struct snapshot *incident,
		 u64 time_ns)
{
	if (!incident->findings->len) {
		snapshot_unref(incident);
		return;
	}
	struct finding *finding = finding_of(incident);

	finding->elapsed_s = tracker_elapsed_s(tracker, time_ns);
	finding->cgroup = snapshot_string(incident, process->cgroup);
	for (GList *link = tracker->incidents.head; link; link = link->next) {
		const struct finding *old = finding_of(link->data);

		if (old->kind == finding->kind && old->pid == finding->pid &&
		    old->device == finding->device) {
			snapshot_unref(link->data);
			g_queue_delete_link(&tracker->incidents, link);
			break;
		}
	}
	g_queue_push_tail(&tracker->incidents, incident);
	if (tracker->incidents.length > MAX_INCIDENTS)
		snapshot_unref(g_queue_pop_head(&tracker->incidents));
}

static bool is_host_memory_of(const struct owner *owner, const void *layer)
{
	return owner->layer == *(const enum layer *)layer && !owner->windowed &&
	       !owner->on_device && owner->kind != MEMORY_FILE;
}

/* The allocator's records name the line better than first touch does, where they cover the pages.
 */
static enum layer telling_layer(const struct tracker *tracker, const struct tracked *process)
{
	s64 heap_bytes = ledger_total(process->ledger, LAYER_HEAP);

	if (heap_bytes > ledger_total(process->ledger, LAYER_PAGES) / 2)
		return LAYER_HEAP;
	return tracker_has(tracker, LAYER_PAGES) ? LAYER_PAGES : LAYER_MMAP;
}

void incidents_oom_kill(struct tracker *tracker, struct tracked *process, u64 time_ns)
{
	struct snapshot *incident = snapshot_new();
	struct finding finding = {
		.kind = FINDING_OOM_KILL,
		.layer = telling_layer(tracker, process),
		.pid = process->pid,
		.device = UNKNOWN,
		.seconds_to_limit = UNKNOWN,
	};

	process->oom_killed = true;
	ledger_top_rows(process->ledger, is_host_memory_of, &finding.layer, &finding);
	finding.bytes = ledger_total(process->ledger, finding.layer);
	finding.stack = finding.top_row_count ? finding.top_rows[0].stack : NULL;
	finding.message =
		snapshot_printf(incident, "the kernel killed %s (pid %d) for want of memory",
				process->status.comm, process->pid);
	if (finding.top_row_count)
		finding.evidence = snapshot_printf(
			incident,
			"it had gained %s since attach when it died, %s of that from this stack",
			format_size(finding.bytes).text,
			format_size(finding.top_rows[0].bytes).text);
	finding.advice = finding.top_row_count ? "release what this line keeps, or raise the limit "
						 "if the job needs that much"
					       : "it had not grown since attach: look at what else "
						 "was growing under its limit";
	g_array_append_val(incident->findings, finding);
	keep(tracker, process, incident, time_ns);
}

void incidents_gpu_oom(struct tracker *tracker, struct tracked *process, s32 device, u64 size_bytes,
		       const struct cache_totals *totals, struct trace *trace)
{
	struct snapshot *incident = snapshot_new();

	gpu_tracker_report_oom(blocks_gpu(tracker, process), device, size_bytes, totals, trace,
			       incident);
	keep(tracker, process, incident, monotonic_ns());
}

void incidents_describe(const struct tracker *tracker, struct snapshot *snapshot)
{
	for (const GList *link = tracker->incidents.tail; link; link = link->prev) {
		struct finding finding = *finding_of(link->data);

		finding.cgroup = snapshot_string(snapshot, finding.cgroup);
		finding.message = snapshot_string(snapshot, finding.message);
		finding.evidence = snapshot_string(snapshot, finding.evidence);
		finding.advice = snapshot_string(snapshot, finding.advice);
		g_array_append_val(snapshot->findings, finding);
	}
}
