/* Dispatches events to their handlers, and does the work that follows each batch of events. */
#include "collect/event_dispatch.h"

#include "base/clock.h"
#include "collect/address_space.h"
#include "collect/gpu_oom_events.h"
#include "collect/probe_selection.h"
#include "collect/stack_eviction.h"
#include "collect/tensor_origin_events.h"

static void handle_stack(struct watched *process, const struct stack_event *event)
{
	space_check_code(process);
	if (process->image->stale)
		probing_refresh(process);
	image_add_stack(process->image, event);
}

static void handle_fault(struct watched *process, const struct fault_event *event)
{
	process->scan.changed = true;
	watched_tell(
		process,
		(struct fact){FACT_FAULT,
			      .fault = {event, watched_sampled_trace(process, event->stack_id)}});
}

static void handle_driver(struct watched *process, const struct driver_event *event)
{
	gpu_watch_call(watched_gpu(process), &event->call,
		       image_trace(process->image, event->stack_id));
}

static void handle_notice(struct watched *process, const struct notice *notice)
{
	enum source source = notice->event.source;
	bool was_recording = process->tracker->sources[source].generation;

	/* Ignore a notice about the program that the process ran before an exec. */
	if (notice->slot != process->state->slot)
		return;
	if (source == SOURCE_MAPPINGS) {
		space_notice(process, notice);
	} else if (source == SOURCE_DRIVER) {
		process->troubles[source].without_extras = notice->without_extras;
		gpu_contexts_follow(&watched_gpu(process)->cuda.contexts, !notice->without_extras);
		if (was_recording && !notice->generation)
			gpu_watch_forget(process->gpu);
	} else if (was_recording) {
		blocks_release(process, source);
	}
	if (source != SOURCE_MAPPINGS)
		process->troubles[source].error = notice->error == -ESRCH ? 0 : notice->error;
	watched_tell(process,
		     (struct fact){FACT_SOURCE_CHANGED, .time_ns = notice->time_ns,
				   .source = {source, notice->generation, notice->windowed,
					      notice->recorded_ns, notice->requests_per_s}});
}

static void handle_own_event(struct watched *process, const void *record)
{
	switch (((const struct event *)record)->type) {
	case EVENT_STACK:
		handle_stack(process, record);
		break;
	case EVENT_FAULT:
		handle_fault(process, record);
		break;
	case EVENT_MAPPING:
		space_handle(process, *(const struct mapping_event *)record);
		break;
	case EVENT_DRIVER:
		handle_driver(process, record);
		break;
	case EVENT_CACHE_OOM:
		cache_failures_handle(process, record);
		break;
	case EVENT_STEP_TENSOR:
		step_tensors_handle(process, record);
		break;
	default:
		handle_notice(process, record);
	}
}

static void handle_event(const struct event *event, size_t size G_GNUC_UNUSED, void *context)
{
	struct dispatch *dispatch = context;
	struct members *members = &dispatch->members;
	struct watched *process = members_find(members, (pid_t)event->pid);

	if (event->type == EVENT_ALLOC || event->type == EVENT_FREE)
		blocks_handle(members->resources, process, (const void *)event);
	else if (event->type >= EVENT_FORK && event->type <= EVENT_CANDIDATE)
		members_handle(members, (const void *)event);
	else if (event->type == EVENT_KERNEL_STACK && dispatch->kernel_layer.rows)
		kernel_rows_add_stack(dispatch->kernel_layer.rows, (const void *)event);
	else if (process && event->type == EVENT_SIGHTING)
		sightings_handle(&dispatch->sightings, process, (const void *)event);
	else if (process)
		handle_own_event(process, event);
}

void dispatch_events(struct dispatch *dispatch)
{
	struct members *members = &dispatch->members;

	if (members->resources->ring_reader)
		ring_reader_deliver(members->resources->ring_reader, handle_event, dispatch);
	scans_measure_newcomers(&dispatch->scans);
	for_each_watched(process, members->all)
		if (process->image->stale && !process->tracker->exited_ns)
			probing_refresh(process);
	if (resources_has_probes(members->resources))
		blocks_enforce_limit(members->resources, &dispatch->block_limit);
	stack_eviction_run(members, &dispatch->stack_eviction_due_ns);
}
