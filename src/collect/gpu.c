/* Passes a process's GPU driver calls, allocator counters and NVML figures to the tracker. */
#include "collect/gpu.h"

#include "base/clock.h"
#include "symbol/captured_stacks.h"
#include "target/proc.h"

struct gpus *gpus_open(u64 patience_ns)
{
	struct gpus *gpus = g_new0(struct gpus, 1);

	gpus->monitor = gpu_monitor_open(patience_ns);
	gpus->allocator_poller = allocator_poller_open();
	return gpus;
}

void gpus_close(struct gpus *gpus)
{
	if (!gpus)
		return;
	allocator_poller_close(gpus->allocator_poller);
	gpu_monitor_close(gpus->monitor);
	g_free(gpus);
}

/*
 * Looks in the mappings for GPU use from before our attach, since an idle process makes no driver
 * call that would show it.
 */
static void look_for_earlier_use(struct gpu_watch *gpu)
{
	struct proc_maps maps = {0};

	if (proc_read_maps(gpu->process->pid, &maps))
		return;
	array_for_each(const struct proc_mapping, mapping, maps.mappings) {
		gpu->devices.in_use |= strstr(mapping->path, "/" GPU_DRIVER_LIBRARY) != NULL;
		gpu->cuda.contexts.missed_some |= g_str_has_prefix(mapping->path, "/dev/nvidia");
	}
	proc_maps_clear(&maps);
}

static bool asks_for_expandable_segments(pid_t pid)
{
	for (const char *const *name = frameworks[FRAMEWORK_PYTORCH].option_variables; *name;
	     name++) {
		g_autofree char *value = proc_read_environment(pid, *name);

		if (value &&
		    g_regex_match_simple("expandable_segments *: *True", value, G_REGEX_RAW, 0))
			return true;
	}
	return false;
}

struct gpu_watch *gpu_watch_open(struct gpus *gpus, struct tracker *tracker,
				 const struct tracked_process *process)
{
	struct gpu_watch *gpu = g_new0(struct gpu_watch, 1);

	gpu->tracker = tracker;
	gpu->process = process;
	gpu->asked_for_expandable_segments = asks_for_expandable_segments(process->pid);
	gpu_devices_open(&gpu->devices, gpus->monitor, process->pid);
	cuda_open(&gpu->cuda, (struct cuda_link){tracker, process, &gpu->devices});
	gpu_caches_open(&gpu->caches, gpus->allocator_poller, &gpu->devices);
	look_for_earlier_use(gpu);
	return gpu;
}

void gpu_watch_close(struct gpu_watch *gpu)
{
	if (!gpu)
		return;
	gpu_caches_close(&gpu->caches);
	cuda_forget(&gpu->cuda);
	gpu_devices_close(&gpu->devices);
	g_free(gpu);
}

void gpu_watch_forget(struct gpu_watch *gpu)
{
	cuda_forget(&gpu->cuda);
	tracker_apply(gpu->tracker,
		      &(struct fact){FACT_DRIVER_LOST, .serial = gpu->process->serial});
}

static bool are_sound(const struct cache_totals *totals)
{
	return totals->time_ns && totals->reserved_bytes <= MAX_BLOCK_BYTES &&
	       totals->allocated_bytes <= totals->reserved_bytes;
}

static void add_driver_blocks(const struct gpu_tracker *tracker, s64 held_bytes[MAX_DEVICES])
{
	table_for_each(const struct gpu_block, block, gpu_tracker_blocks(tracker))
		if (block->device != UNKNOWN) /* managed memory proves only that a context exists */
			held_bytes[block->device] += block->managed ? 1 : (s64)block->size_bytes;
}

/*
 * Passes on a lower bound of the memory that NVML must find on each CUDA ordinal. A framework's
 * reserved memory and the driver's blocks overlap, so the larger is used. `totals` may be NULL.
 * `asked` is an ordinal that is known to have a context, or UNKNOWN.
 */
static void update_devices(struct gpu_watch *gpu, const struct cache_totals *totals, s32 asked)
{
	s64 held_bytes[MAX_DEVICES] = {0};

	if (gpu->process->gpu)
		add_driver_blocks(gpu->process->gpu, held_bytes);
	array_for_each(const struct gpu_cache, cache, gpu->caches.all)
		if (cache->device != UNKNOWN)
			held_bytes[cache->device] = MAX(held_bytes[cache->device],
							cache->reading.counters.reserved_bytes);
	/*
	 * Use the allocated bytes from PyTorch's hook: its reserved bytes are out of date after
	 * empty_cache().
	 */
	for (u32 ordinal = 0; totals && ordinal < MAX_DEVICES; ordinal++)
		if (are_sound(&totals[ordinal]))
			held_bytes[ordinal] =
				MAX(held_bytes[ordinal], (s64)totals[ordinal].allocated_bytes);
	if (asked != UNKNOWN)
		held_bytes[asked] = MAX(held_bytes[asked], 1);
	/* The tracker keeps what a process held at its exit, but the GPUs have freed it. */
	gpu_devices_update(&gpu->devices, gpu->process->exited_ns ? NULL : held_bytes);
}

/* Fills `caches` and `devices`, and returns a reading that points to them. */
static struct gpu_reading gather(const struct gpu_watch *gpu, GArray *caches, GArray *devices)
{
	array_for_each(const struct gpu_cache, cache, gpu->caches.all) {
		const struct allocator_reading *polled = &cache->reading;
		struct cache_reading reading = {cache->framework,         cache->device,
						polled->counters,         polled->step_timing,
						polled->pile.block_bytes, polled->listing,
						polled->exact_listing};

		g_array_append_val(caches, reading);
	}
	return (struct gpu_reading){
		.caches = caches,
		.devices = devices,
		.problem = gpu_devices_list(&gpu->devices, devices),
		.is_async = gpu->caches.is_async,
		.asked_for_expandable_segments = gpu->asked_for_expandable_segments,
	};
}

/*
 * Whether a library catches this failure and retries, as cuDNN's search for a plan does with a
 * smaller workspace.
 */
static bool is_retried(struct trace *trace)
{
	for (const struct framework_row *row = frameworks; row < frameworks + FRAMEWORK_COUNT;
	     row++)
		if (row->failure_type &&
		    trace_catches(trace, row->retrying_library, row->failure_type))
			return true;
	return false;
}

void gpu_watch_fail(struct gpu_watch *gpu, struct gpu_oom_fact failure, u64 time_ns)
{
	g_autoptr(GArray) caches = array_new(struct cache_reading);
	g_autoptr(GArray) devices = array_new(struct device_reading);
	g_autoptr(GPtrArray) unnamed = g_ptr_array_new();

	if (is_retried(failure.trace))
		return;
	gpu_contexts_place_strays(&gpu->cuda.contexts);
	/*
	 * Ask NVML only if GPU use is new: a program that searches for the largest size that fits
	 * fails many times.
	 */
	if (gpu->devices.has_news)
		update_devices(gpu, NULL, failure.device);
	struct gpu_reading reading = gather(gpu, caches, devices);

	failure.reading = &reading;
	g_ptr_array_add(unnamed, failure.trace);
	allocations_list_unnamed(gpu->process->allocations, unnamed);
	pointers_for_each(struct trace, trace, unnamed)
		trace_stack(trace);
	tracker_apply(gpu->tracker, &(struct fact){FACT_GPU_OOM, gpu->process->serial, time_ns,
						   .gpu_oom = &failure});
}

void gpu_watch_call(struct gpu_watch *gpu, const struct driver_call *call, struct trace *trace)
{
	struct gpu_oom_fact failure;

	gpu->devices.host_pid = (pid_t)call->host_pid ?: gpu->devices.host_pid;
	if (cuda_is_oom(&gpu->cuda, call, trace, &failure))
		gpu_watch_fail(gpu, failure, call->return_ns);
	cuda_call(&gpu->cuda, call, trace);
}

/* BPF writes the totals at any time, so they are checked and used only as a copy. */
static void copy_totals(const volatile struct cache_totals *live,
			struct cache_totals out[MAX_DEVICES])
{
	for (u32 i = 0; i < MAX_DEVICES; i++)
		out[i] = (struct cache_totals){live[i].allocated_bytes, live[i].reserved_bytes,
					       live[i].time_ns};
}

void gpu_watch_read(struct gpu_watch *gpu, const struct cache_totals live[MAX_DEVICES])
{
	g_autoptr(GArray) caches = array_new(struct cache_reading);
	g_autoptr(GArray) devices = array_new(struct device_reading);
	struct cache_totals totals[MAX_DEVICES];
	s32 totals_device[MAX_DEVICES];

	copy_totals(live, totals);
	gpu_caches_read(&gpu->caches, totals);
	for (u32 ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
		totals_device[ordinal] = are_sound(&totals[ordinal])
						 ? gpu_devices_use(&gpu->devices, ordinal)
						 : UNKNOWN;
	if (!gpu->devices.in_use)
		return;
	gpu_contexts_place_strays(&gpu->cuda.contexts);
	update_devices(gpu, totals, UNKNOWN);
	struct gpu_reading reading = gather(gpu, caches, devices);

	reading.totals = totals;
	reading.totals_device = totals_device;
	tracker_apply(gpu->tracker, &(struct fact){FACT_GPU_READING, gpu->process->serial,
						   monotonic_ns(), .gpu_reading = &reading});
	gpu_contexts_locate(&gpu->cuda.contexts);
}

static void note_sharing(const struct gpu_unit *unit, const struct gpu_use *use, pid_t pid,
			 struct snapshot *snapshot)
{
	if (unit->is_instance)
		snapshot_note(snapshot,
			      "GPU %d is split by MIG: its size and use are those of the instance "
			      "that each process runs on",
			      unit->device);
	if (use->through_mps)
		snapshot_note(snapshot,
			      "pid %d runs under MPS: NVML's total leaves out the context that it "
			      "shares through the MPS server",
			      pid);
	if (use->bytes == UNKNOWN)
		snapshot_note(snapshot,
			      "pid %d: NVML lists it on GPU %d but does not say how much it holds",
			      pid, unit->device);
}

static void note_blind_spots(const struct gpu_watch *gpu, struct snapshot *snapshot)
{
	const struct {
		bool applies;
		const char *text;
	} notes[] = {
		{gpu->cuda.saw_graph_memory, "memory that CUDA graphs allocate for themselves has "
					     "no stack; it is counted with the context's memory"},
		{gpu->cuda.contexts.dropped_blocks,
		 "a CUDA context ended, and blocks that may have been in it are no longer counted"},
		{gpu->caches.has_unnamed_bfc,
		 "the device of a TensorFlow or JAX allocator could not be read, so its tensors "
		 "are shown as host memory"},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(notes); i++)
		if (notes[i].applies)
			snapshot_note(snapshot, "pid %d: %s", gpu->process->pid, notes[i].text);
}

void gpu_watch_note(const struct gpu_watch *gpu, struct snapshot *snapshot)
{
	gpu_caches_note(&gpu->caches, snapshot);
	note_blind_spots(gpu, snapshot);
	if (!gpu->devices.in_use)
		return;
	const struct gpu_survey *survey = gpu_monitor_latest(gpu->devices.monitor);

	gpu_devices_note(&gpu->devices, snapshot);
	for (const struct gpu_use *use = NULL; (use = gpu_next_use(&gpu->devices, use));)
		note_sharing(gpu_unit_of(survey, use), use, gpu->process->pid, snapshot);
}
