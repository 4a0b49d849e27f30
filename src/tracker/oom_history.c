/*
 * Records incidents: each process's latest OOM kill or failed GPU allocation, with the stacks that
 * held the most memory at that time.
 */
#include "tracker/oom_history.h"

#include "model/field_tables.h"

#define MAX_INCIDENTS 32

struct kept_incident {
	struct incident incident;
	struct snapshot *peak; /* or NULL */
};

static void incident_clear(void *data)
{
	struct kept_incident *kept = data;

	finding_for_each_stack(&kept->incident.finding, stack_release);
	g_free((char *)kept->incident.finding.cgroup);
	g_free((char *)kept->incident.comm);
	snapshot_unref(kept->peak);
}

GArray *incidents_new(void)
{
	GArray *incidents = array_new(struct kept_incident);

	g_array_set_clear_func(incidents, incident_clear);
	return incidents;
}

static struct incident incident_of(enum finding_kind kind, const struct tracked_process *process,
				   s32 device, double elapsed_s)
{
	struct incident incident;

	shape_reset(&incident_shape, &incident);
	incident.comm = g_strdup(process->status.comm);
	incident.finding = (struct finding){
		.kind = kind,
		.pid = process->pid,
		.device = device,
		.cgroup = g_strdup(process->status.cgroup),
		.seconds_to_limit = UNKNOWN,
		.bound_bytes = UNKNOWN,
		.elapsed_s = elapsed_s,
	};
	return incident;
}

/* A newer incident takes the place of one of the same kind, process and device. */
static void keep(GArray *incidents, struct kept_incident kept)
{
	const struct finding *finding = &kept.incident.finding;

	finding_for_each_stack(finding, stack_hold);
	for (u32 i = incidents->len; i-- > 0;) {
		const struct finding *old =
			&g_array_index(incidents, struct kept_incident, i).incident.finding;

		if (old->kind == finding->kind && old->pid == finding->pid &&
		    old->device == finding->device)
			g_array_remove_index(incidents, i);
	}
	g_array_append_val(incidents, kept);
	if (incidents->len > MAX_INCIDENTS)
		g_array_remove_index(incidents, 0);
}

static bool is_host_memory_of(const struct owner *owner, const void *layer)
{
	return owner->layer == *(const enum layer *)layer && !owner->windowed &&
	       !owner->on_device && owner->kind != MEMORY_FILE;
}

/*
 * Chooses the layer that best explains a kill. The line that allocated a page is preferred to the
 * line that first touched it, if the heap layer covers most of the pages.
 */
static enum layer telling_layer(const struct tracked_process *process)
{
	s64 heap_bytes = allocations_total(process->allocations, LAYER_HEAP);

	if (heap_bytes > allocations_total(process->allocations, LAYER_PAGES) / 2)
		return LAYER_HEAP;
	return process->pages ? LAYER_PAGES : LAYER_MMAP;
}

/* A final burst can be too fast to capture stacks for, so the largest row may have no stack. */
static const struct stack *largest_known_stack(const struct finding *finding)
{
	for (u32 i = 0; i < finding->top_row_count; i++)
		if (finding->top_rows[i].stack->lead)
			return finding->top_rows[i].stack;
	return finding->top_row_count ? finding->top_rows[0].stack : NULL;
}

void incidents_add_kill(GArray *incidents, const struct tracked_process *process, s64 own_bytes,
			double elapsed_s)
{
	struct incident incident = incident_of(FINDING_OOM_KILL, process, UNKNOWN, elapsed_s);
	struct finding *finding = &incident.finding;

	incident.own_bytes = own_bytes;
	incident.was_on_standby = process->status.on_standby;
	finding->layer = telling_layer(process);
	allocations_top_rows(process->allocations, is_host_memory_of, &finding->layer, finding);
	finding->bytes = allocations_total(process->allocations, finding->layer);
	finding->stack = largest_known_stack(finding);
	keep(incidents, (struct kept_incident){incident, NULL});
}

void incidents_add_gpu_oom(GArray *incidents, struct tracked_process *process,
			   const struct gpu_oom_fact *failure, double elapsed_s)
{
	struct incident incident =
		incident_of(FINDING_GPU_OOM, process, failure->device, elapsed_s);

	incident.finding.layer = failure->by_framework ? LAYER_TENSOR : LAYER_GPU;
	incident.finding.stack = failure->trace->stack;
	incident.finding.bytes = (s64)MIN(failure->size_bytes, INT64_MAX);
	if (!process->gpu)
		process->gpu = gpu_tracker_open(process->pid, process->allocations);
	struct snapshot *peak = gpu_tracker_describe_failure(process->gpu, failure, &incident);

	keep(incidents, (struct kept_incident){incident, peak});
}

void incidents_describe(const GArray *incidents, struct snapshot *snapshot)
{
	for (u32 i = incidents->len; i-- > 0;) {
		const struct kept_incident *kept =
			&g_array_index(incidents, struct kept_incident, i);
		struct incident incident = kept->incident;

		if (kept->peak)
			peaks_copy(kept->peak, snapshot);
		incident.comm = snapshot_string(snapshot, incident.comm);
		incident.finding.cgroup = snapshot_string(snapshot, incident.finding.cgroup);
		g_array_append_val(snapshot->incidents, incident);
	}
}
