/* The tracker's life, and its blocks, which it keeps in step with the ledger. */
#include "symbol/trace.h"
#include "target/proc.h"
#include "track/gpu_state.h"

struct gpus *gpus_open_with(const char *nvml_library)
{
	struct gpus *gpus = g_new0(struct gpus, 1);

	gpus->nvml = nvml_open(nvml_library);
	gpus->meter = meter_open();
	return gpus;
}

struct gpus *gpus_open(void)
{
	return gpus_open_with(NVML_LIBRARY);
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
static void look_for_earlier_use(struct gpu_tracker *tracker)
{
	struct proc_maps maps = {0};

	if (proc_read_maps(tracker->pid, &maps))
		return;
	array_for_each(const struct proc_mapping, mapping, maps.mappings) {
		tracker->uses_cuda |= strstr(mapping->path, "/libcuda.so") != NULL;
		tracker->contexts.missed_some |= g_str_has_prefix(mapping->path, "/dev/nvidia");
	}
	proc_maps_clear(&maps);
}

static bool asks_for_expandable_segments(pid_t pid, const char *variable)
{
	g_autofree char *value = proc_read_environment(pid, variable);

	return value && g_regex_match_simple("expandable_segments *: *True", value, G_REGEX_RAW, 0);
}

struct gpu_tracker *gpu_tracker_open(struct gpus *gpus, pid_t pid, struct ledger *ledger)
{
	struct gpu_tracker *tracker = g_new0(struct gpu_tracker, 1);

	tracker->gpus = gpus;
	tracker->ledger = ledger;
	tracker->pid = tracker->host_pid = pid;
	tracker->blocks = TABLE_OF(struct gpu_block);
	tracker->pools = tracker->bfc_instances = TABLE_OF(struct placed);
	tracker->captures = TABLE_OF(u64);
	tracker->releases = array_new(struct segment_release);
	tracker->asked_for_expandable_segments =
		asks_for_expandable_segments(pid, "PYTORCH_CUDA_ALLOC_CONF") ||
		asks_for_expandable_segments(pid, "PYTORCH_ALLOC_CONF");
	tracker->stream_levels = TABLE_OF(struct stream_level);
	gpu_caches_open(&tracker->caches, pid);
	gpu_virtual_open(tracker);
	gpu_contexts_open(&tracker->contexts);
	gpu_devices_open(&tracker->devices);
	look_for_earlier_use(tracker);
	return tracker;
}

static void drop_records(struct gpu_tracker *tracker)
{
	table_clear(&tracker->blocks);
	table_clear(&tracker->pools);
	table_clear(&tracker->captures);
	gpu_streams_forget(tracker);
	gpu_virtual_forget(tracker);
	gpu_contexts_forget(&tracker->contexts);
}

void gpu_tracker_close(struct gpu_tracker *tracker)
{
	if (!tracker)
		return;
	drop_records(tracker);
	table_clear(&tracker->bfc_instances);
	gpu_caches_close(&tracker->caches);
	g_tree_unref(tracker->mappings);
	g_array_unref(tracker->holes);
	g_array_unref(tracker->releases);
	g_free(tracker);
}

void gpu_tracker_forget(struct gpu_tracker *tracker)
{
	drop_records(tracker);
	ledger_remove_all(tracker->ledger, POOL_GPU);
	ledger_remove_all(tracker->ledger, POOL_PINNED);
}

void gpu_tracker_set_host_pid(struct gpu_tracker *tracker, pid_t host_pid)
{
	tracker->host_pid = host_pid;
}

static bool passes_through_bfc(struct trace *trace)
{
	static const char *const binaries[] = {"libtensorflow", "_pywrap_tensorflow", "xla_",
					       "libxla", "pjrt_"};

	/* These binaries also allocate for other reasons, which only a function's name tells. */
	for (size_t i = 0; i < G_N_ELEMENTS(binaries); i++)
		if (trace_passes_through(trace, binaries[i]))
			return gpu_trace_calls(trace, "*BFCAllocator::*");
	return false;
}

bool gpu_trace_calls(struct trace *trace, const char *pattern)
{
	const struct stack *stack = trace_stack(trace);

	for (u32 i = 0; i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];

		if (frame->kind == FRAME_NATIVE && frame->function &&
		    g_pattern_match_simple(pattern, frame->function))
			return true;
	}
	return false;
}

enum framework gpu_framework_of(struct trace *trace)
{
	if (trace_passes_through(trace, "libc10_cuda"))
		return FRAMEWORK_PYTORCH;
	return passes_through_bfc(trace) ? FRAMEWORK_BFC : FRAMEWORK_NONE;
}

static enum pool pool_of(const struct gpu_block *block)
{
	return block->on_host ? POOL_PINNED : POOL_GPU;
}

static void enter_in_ledger(struct gpu_tracker *tracker, const struct gpu_block *block)
{
	gpu_streams_count(tracker, block, 1, block->time_ns);
	if (block->was_passed_over)
		return;
	struct owner owner = {
		.trace = block->trace,
		.layer = block->on_host ? LAYER_PINNED : LAYER_GPU,
		.device = block->device,
		.on_device = !block->on_host,
	};
	struct live_block entry = {
		.address = block->key,
		.size_bytes = block->size_bytes,
		.time_ns = block->time_ns,
		.group = ledger_group(tracker->ledger, &owner),
		.interval_bytes = block->interval_bytes,
	};

	if (block->is_array)
		ledger_mark_estimated(tracker->ledger, entry.group);
	ledger_add(tracker->ledger, pool_of(block), &entry);
}

void gpu_block_add(struct gpu_tracker *tracker, const struct driver_call *call, struct place place,
		   struct gpu_block draft)
{
	/* The free of an earlier block at this address may not have returned yet. */
	gpu_block_remove(tracker, draft.key, call->return_ns);
	draft.time_ns = call->return_ns;
	draft.context = gpu_context_of_thread(&tracker->contexts, call->tid);
	draft.on_host = place.on_host;
	draft.device = place.on_host ? UNKNOWN : gpu_device_of(tracker, place.ordinal);
	/* With cudaMallocAsync, each block is a tensor and the driver keeps the cache. */
	draft.framework = place.on_host || draft.stream_ordered ? FRAMEWORK_NONE
								: gpu_framework_of(draft.trace);
	if (draft.dies_with_context && !draft.context)
		tracker->contexts.missed_some = true;
	*(struct gpu_block *)table_put(&tracker->blocks, draft.key, NULL) = draft;
	enter_in_ledger(tracker, &draft);
}

void gpu_block_remove(struct gpu_tracker *tracker, u64 key, u64 time_ns)
{
	struct gpu_block *block = table_find(&tracker->blocks, key);

	if (!block)
		return;
	if (block->framework == FRAMEWORK_PYTORCH) {
		struct segment_release release = {time_ns, block->device, block->size_bytes};

		g_array_append_val(tracker->releases, release);
	}
	gpu_streams_count(tracker, block, -1, time_ns);
	ledger_remove(tracker->ledger, pool_of(block), key);
	table_remove(&tracker->blocks, block);
}

void gpu_block_move(struct gpu_tracker *tracker, struct gpu_block *block, s32 device)
{
	gpu_streams_count(tracker, block, -1, block->time_ns);
	block->device = device;
	enter_in_ledger(tracker, block);
}

void gpu_block_missed(struct gpu_tracker *tracker, const struct driver_call *call,
		      struct trace *trace)
{
	struct segment_release release = {call->return_ns, UNKNOWN, UNKNOWN};

	if (gpu_framework_of(trace) == FRAMEWORK_PYTORCH)
		g_array_append_val(tracker->releases, release);
}
