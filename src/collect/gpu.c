/* Gathers what is known of a process's GPUs into readings, and passes its driver calls on. */
#include "collect/gpu.h"

#include "base/clock.h"
#include "symbol/trace.h"
#include "target/proc.h"

struct gpus *gpus_open(const char *nvml_library)
{
	struct gpus *gpus = g_new0(struct gpus, 1);

	gpus->nvml = nvml_open(nvml_library);
	gpus->meter = meter_open();
	return gpus;
}

void gpus_close(struct gpus *gpus)
{
	if (!gpus)
		return;
	meter_close(gpus->meter);
	nvml_close(gpus->nvml);
	g_free(gpus);
}

/* A process that is idle after a late attach makes no call to tell us that it uses a GPU. */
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

struct gpu_watch *gpu_watch_open(struct gpus *gpus, struct books *books,
				 const struct process_books *process)
{
	struct gpu_watch *gpu = g_new0(struct gpu_watch, 1);

	gpu->books = books;
	gpu->process = process;
	gpu->asked_for_expandable_segments = asks_for_expandable_segments(process->pid);
	gpu_devices_open(&gpu->devices, gpus->nvml, process->pid);
	cuda_open(&gpu->cuda, (struct cuda_link){books, process, &gpu->devices});
	gpu_caches_open(&gpu->caches, gpus->meter, &gpu->devices);
	look_for_earlier_use(gpu);
	return gpu;
}

void gpu_watch_close(struct gpu_watch *gpu)
{
	if (!gpu)
		return;
	gpu_caches_close(&gpu->caches);
	cuda_forget(&gpu->cuda);
	g_free(gpu);
}

void gpu_watch_forget(struct gpu_watch *gpu)
{
	cuda_forget(&gpu->cuda);
	books_apply(gpu->books, &(struct fact){FACT_DRIVER_LOST, .serial = gpu->process->serial});
}

static struct device_reading *reading_of(GArray *devices, s32 device)
{
	struct device_reading added = {.device = device, .process_bytes = UNKNOWN};

	array_for_each(struct device_reading, known, devices)
		if (known->device == device)
			return known;
	g_array_append_val(devices, added);
	return &g_array_index(devices, struct device_reading, devices->len - 1);
}

static struct device_reading *take_unit(GArray *devices, const struct nvml_unit *unit)
{
	struct device_reading *device = reading_of(devices, unit->device);

	device->total_bytes = unit->total_bytes;
	device->used_bytes = unit->used_bytes;
	device->reserved_bytes = unit->total_bytes == UNKNOWN ? UNKNOWN : unit->reserved_bytes;
	return device;
}

/* Not from a fresh reading: a program that probes for the largest size fails many times. */
static const char *list_devices(const struct gpu_devices *own, GArray *devices)
{
	const struct nvml_reading *reading = nvml_read(own->nvml, false);

	array_for_each(const struct nvml_unit, whole, reading->units)
		if (!whole->is_instance)
			take_unit(devices, whole);
	for (const struct nvml_use *use = NULL; (use = gpu_next_use(own, reading, use));) {
		struct device_reading *device = take_unit(devices, gpu_unit_of(reading, use));

		/* Each record of a process has its whole use of the unit. */
		device->lists_process = true;
		device->process_bytes = MAX(device->process_bytes, use->bytes);
	}
	return reading->problem;
}

/* Fills the two arrays, to which the reading points. */
static struct gpu_reading gather(const struct gpu_watch *gpu, GArray *caches, GArray *devices)
{
	array_for_each(const struct gpu_cache, cache, gpu->caches.all) {
		const struct gauge_reading *gauged = &cache->reading;
		struct cache_reading reading = {cache->framework,         cache->device,
						gauged->counters,         gauged->pulse,
						gauged->pile.block_bytes, gauged->listing,
						gauged->exact_listing};

		g_array_append_val(caches, reading);
	}
	return (struct gpu_reading){
		.caches = caches,
		.devices = devices,
		.problem = list_devices(&gpu->devices, devices),
		.is_async = gpu->caches.is_async,
		.asked_for_expandable_segments = gpu->asked_for_expandable_segments,
	};
}

void gpu_watch_fail(struct gpu_watch *gpu, struct gpu_oom_fact failure, u64 time_ns)
{
	g_autoptr(GArray) caches = array_new(struct cache_reading);
	g_autoptr(GArray) devices = array_new(struct device_reading);
	g_autoptr(GPtrArray) unnamed = g_ptr_array_new();
	struct gpu_reading reading = gather(gpu, caches, devices);

	failure.reading = &reading;
	gpu_contexts_place_strays(&gpu->cuda.contexts);
	g_ptr_array_add(unnamed, failure.trace);
	ledger_list_unnamed(gpu->process->ledger, unnamed);
	pointers_for_each(struct trace, trace, unnamed)
		trace_stack(trace);
	books_apply(gpu->books, &(struct fact){FACT_GPU_OOM, gpu->process->serial, time_ns,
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

static bool are_sound(const struct cache_totals *totals)
{
	return totals->time_ns && totals->reserved_bytes <= MAX_BLOCK_BYTES &&
	       totals->allocated_bytes <= totals->reserved_bytes;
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
						 ? gpu_device_at(&gpu->devices, ordinal)
						 : UNKNOWN;
	if (!gpu->devices.in_use)
		return;
	struct gpu_reading reading = gather(gpu, caches, devices);

	reading.totals = totals;
	reading.totals_device = totals_device;
	gpu_contexts_place_strays(&gpu->cuda.contexts);
	books_apply(gpu->books, &(struct fact){FACT_GPU_READING, gpu->process->serial,
					       monotonic_ns(), .gpu_reading = &reading});
	gpu_contexts_locate(&gpu->cuda.contexts);
}

static void note_sharing(const struct nvml_unit *unit, const struct nvml_use *use, pid_t pid,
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
					     "no stack; it counts as \"rest\""},
		{gpu->cuda.contexts.dropped_blocks,
		 "a CUDA context ended, and blocks that may have been in it are no longer counted"},
		{gpu->caches.has_unnamed_bfc,
		 "a BFC allocator's name could not be read; its tensors are shown as the host's"},
		{gpu->devices.guessed,
		 "its GPU numbers are a guess, and may differ from those of nvidia-smi"},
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
	const struct nvml_reading *reading = nvml_read(gpu->devices.nvml, false);

	for (const struct nvml_use *use = NULL; (use = gpu_next_use(&gpu->devices, reading, use));)
		note_sharing(gpu_unit_of(reading, use), use, gpu->process->pid, snapshot);
}
