/* Applies each fact about one process to the matching part of its tracked state. */
#include "tracker/process.h"

#include "tracker/intermittent_tracing.h"

struct tracked_process *tracked_process_open(const struct tracker_options *options, pid_t pid,
					     u32 serial, const struct tracked_process *parent)
{
	struct tracked_process *process = g_new0(struct tracked_process, 1);

	process->pid = pid;
	process->serial = serial;
	process->family = g_rc_box_new0(struct family);
	if (parent)
		tracked_process_adopt(process, parent);
	process->sees_all_sizes = options->sample_rate <= 1 && !options->min_size_bytes &&
				  options->max_size_bytes == UINT64_MAX;
	process->allocations = allocations_open(options->sample_rate);
	allocations_limit_sizes(process->allocations, options->min_size_bytes,
				options->max_size_bytes);
	process->mappings =
		mappings_open(options->layers & LAYER_BIT(LAYER_MMAP) ? process->allocations : NULL,
			      parent ? parent->mappings : NULL);
	if (options->layers & LAYER_BIT(LAYER_PAGES))
		process->pages = pages_open(process->allocations, process->mappings,
					    options->no_trace, parent ? parent->pages : NULL);
	return process;
}

void tracked_process_close(struct tracked_process *process)
{
	for (int source = 0; source < SOURCE_COUNT; source++)
		windows_forget(&process->sources[source], process->allocations, 0);
	g_rc_box_release(process->family);
	gpu_tracker_close(process->gpu);
	if (process->host_steps)
		step_trace_close(process->host_steps);
	g_free(process->host_steps);
	pages_close(process->pages);
	mappings_close(process->mappings);
	allocations_close(process->allocations);
	g_free((char *)process->status.comm);
	g_free((char *)process->status.cgroup);
	g_free(process);
}

void tracked_process_adopt(struct tracked_process *process, const struct tracked_process *parent)
{
	g_rc_box_release(process->family);
	process->family = g_rc_box_acquire(parent->family);
	process->parent_serial = parent->serial;
}

static void take_status(struct tracked_process *process, const struct status_fact *status)
{
	char *comm = g_strdup(status->comm), *cgroup = g_strdup(status->cgroup);

	g_free((char *)process->status.comm);
	g_free((char *)process->status.cgroup);
	process->status = *status;
	process->status.comm = comm;
	process->status.cgroup = cgroup;
}

static void add_block(struct tracked_process *process, const struct block_fact *fact, u64 time_ns)
{
	struct owner owner = {
		.trace = fact->trace,
		.layer = fact->source == SOURCE_HEAP ? LAYER_HEAP : LAYER_TENSOR,
		.device = fact->on_device ? fact->device : UNKNOWN,
		.on_device = fact->on_device,
		.windowed = process->sources[fact->source].windowed,
		.on_trial = process->sources[fact->source].windowed,
	};
	struct live_block block = {fact->address, fact->size_bytes, time_ns,
				   allocations_holding(process->allocations, &owner),
				   fact->interval_bytes};

	allocations_add(process->allocations, pool_of_source(fact->source), &block);
}

static void free_block(struct allocations *allocations, const struct block_fact *fact)
{
	/*
	 * realloc() replaces a buffer without freeing its contents, so the recorded minimum must
	 * not drop.
	 */
	if (fact->is_moving)
		allocations_begin_batch(allocations);
	allocations_remove(allocations, pool_of_source(fact->source), fact->address);
	if (fact->is_moving)
		allocations_end_batch(allocations, 0);
}

static void take_mapping(struct tracked_process *process, struct mapping_event event,
			 struct trace *trace)
{
	if (!mappings_complete(process->mappings, &event))
		return;
	/*
	 * Use a batch: pages that move, and the ends of a split range, must not lower the recorded
	 * minimum.
	 */
	bool moves = event.call == CALL_MREMAP;

	if (process->pages && !moves)
		pages_apply(process->pages, &event, trace);
	allocations_begin_batch(process->allocations);
	mappings_apply(process->mappings, &event, trace);
	if (process->pages && moves)
		pages_apply(process->pages, &event, trace);
	allocations_end_batch(process->allocations, event.time_ns);
}

static struct gpu_tracker *gpu_of(struct tracked_process *process)
{
	if (!process->gpu)
		process->gpu = gpu_tracker_open(process->pid, process->allocations);
	return process->gpu;
}

static void add_step_tensor(struct tracked_process *process, const struct step_tensor_fact *fact)
{
	if (!fact->on_host) {
		gpu_tracker_add_tensor(gpu_of(process), fact);
	} else if (process->sees_all_sizes) {
		if (!process->host_steps)
			step_trace_open(process->host_steps = g_new(struct step_trace, 1));
		host_steps_add(process->host_steps, process->allocations, fact);
	}
}

static void remove_step_tensor(struct tracked_process *process, const struct block_fact *fact)
{
	if (fact->source == SOURCE_DEVICE_TENSORS && process->gpu)
		gpu_tracker_remove_tensor(process->gpu, fact->address);
	else if (fact->source == SOURCE_HOST_TENSORS && process->host_steps)
		step_log_remove(&process->host_steps->log, fact->address);
}

void tracked_process_end_steps(struct tracked_process *process, enum source source, bool is_whole,
			       u64 now_ns)
{
	if (source == SOURCE_DEVICE_TENSORS && process->gpu)
		gpu_tracker_end_steps(process->gpu, is_whole, now_ns);
	else if (source == SOURCE_HOST_TENSORS && process->host_steps)
		step_trace_end(process->host_steps, is_whole, now_ns);
}

static void forget_driver(struct tracked_process *process)
{
	gpu_tracker_forget(gpu_of(process));
	process->gpu_restarts++;
}

static void end_mapping_window(struct tracked_process *process, const struct source_fact *change,
			       u64 time_ns)
{
	struct source_tracker *calls = &process->sources[SOURCE_MAPPINGS];

	if (!calls->windowed) {
		windows_keep_survivors(calls, process->allocations, POOL_MAPPINGS, 0, 0, time_ns);
	} else if (calls->generation) {
		/*
		 * As for heap blocks, a brief tracing period reports the ranges that were mapped in
		 * its first third and not unmapped in the rest.
		 */
		u64 recorded_ns = MAX((time_ns - calls->changed_ns) / 3, 1);

		mappings_disown(process->mappings, calls->changed_ns + recorded_ns);
		windows_keep_survivors(calls, process->allocations, POOL_MAPPINGS, recorded_ns, 0,
				       time_ns);
	}
	/*
	 * Between tracing windows, another line may unmap a range and map its own at the same
	 * address.
	 */
	mappings_disown(process->mappings, 0);
	mappings_set_windowed(process->mappings, change->windowed);
}

static void change_source(struct tracked_process *process, const struct source_fact *change,
			  u64 time_ns)
{
	struct source_tracker *source = &process->sources[change->source];

	tracked_process_end_steps(process, change->source, true, time_ns);
	if (change->source == SOURCE_MAPPINGS) {
		end_mapping_window(process, change, time_ns);
	} else if (change->source < BLOCK_SOURCE_COUNT && source->generation) {
		enum pool pool = pool_of_source(change->source);

		windows_keep_survivors(source, process->allocations, pool,
				       source->windowed ? MAX(change->recorded_ns, 1) : 0,
				       change->requests_per_s, time_ns);
		allocations_remove_all(process->allocations, pool);
	}
	windows_follow(source, process->allocations, change, time_ns);
}

static void plan_source(struct source_tracker *source, u64 mapped_ns)
{
	if (!source->planned)
		source->mapped_ns = mapped_ns;
	source->planned = true;
}

void tracked_process_apply(struct tracked_process *process, const struct fact *fact)
{
	switch (fact->kind) {
	case FACT_BORN:
		process->born_ns = fact->time_ns;
		break;
	case FACT_STATUS:
		take_status(process, fact->status);
		break;
	case FACT_SOURCE_PLANNED:
		plan_source(&process->sources[fact->source.source], fact->time_ns);
		break;
	case FACT_SOURCE_CHANGED:
		change_source(process, &fact->source, fact->time_ns);
		break;
	case FACT_WINDOWS_STALE:
		windows_forget(&process->sources[fact->source.source], process->allocations, 0);
		break;
	case FACT_SOURCE_PACE:
		process->sources[fact->source.source].requests_per_s = fact->source.requests_per_s;
		break;
	case FACT_BLOCK:
		add_block(process, &fact->block, fact->time_ns);
		break;
	case FACT_BLOCK_FREED:
		free_block(process->allocations, &fact->block);
		remove_step_tensor(process, &fact->block);
		break;
	case FACT_STEP_TENSOR:
		add_step_tensor(process, &fact->step_tensor);
		break;
	case FACT_FAULT:
		if (process->pages)
			pages_fault(process->pages, fact->fault.event, fact->fault.trace);
		break;
	case FACT_MAPPING:
		take_mapping(process, *fact->mapping.event, fact->mapping.trace);
		break;
	case FACT_RANGE_GONE:
		mappings_drop(process->mappings, fact->range.start, fact->range.end);
		break;
	case FACT_RANGE_SEEN:
		mappings_add_seen(process->mappings, &fact->range, fact->time_ns);
		break;
	case FACT_SPACE_READ:
		mappings_set_break(process->mappings, fact->range.end, fact->time_ns);
		break;
	case FACT_DRIVER:
		gpu_tracker_call(gpu_of(process), fact->driver, fact->time_ns);
		break;
	case FACT_DRIVER_LOST:
		forget_driver(process);
		break;
	case FACT_GPU_READING:
		gpu_tracker_read(gpu_of(process), fact->gpu_reading, fact->time_ns);
		break;
	default:
		break;
	}
}

void tracked_process_evict_stacks(struct tracked_process *process)
{
	if (process->pages)
		pages_mark_traces(process->pages);
	if (process->gpu)
		gpu_tracker_mark_traces(process->gpu);
	mappings_mark_traces(process->mappings);
	allocations_evict_stacks(process->allocations);
}
