/* The gpu_oom finding: what was asked for, by whom, and who held the device at that instant. */
#include "base/text.h"
#include "symbol/trace.h"
#include "track/gpu_state.h"

bool gpu_tracker_is_oom(struct gpu_tracker *tracker, const struct driver_call *call,
			const struct trace *trace, s32 *device, u64 *size_bytes)
{
	struct gpu_request request;

	if (call->result != CUDA_OUT_OF_MEMORY || !gpu_read_request(tracker, call, &request) ||
	    request.place.on_host)
		return false;
	/*
	 * A caching allocator frees its cache or asks for less, and reports its own failure.
	 * PyTorch's cudaMallocAsync backend does not report.
	 */
	if (!request.block.stream_ordered &&
	    gpu_framework_of((struct trace *)trace) != FRAMEWORK_NONE)
		return false;
	*device = gpu_device_of(tracker, request.place.ordinal);
	*size_bytes = request.block.size_bytes;
	tracker->refused_by_driver = trace;
	return true;
}

struct holder_filter {
	s32 device;
	bool skip_segments; /* they would count the tensors in them a second time */
};

static bool holds_device_memory(const struct owner *owner, const void *context)
{
	const struct holder_filter *filter = context;

	if (!owner->on_device || (owner->device != filter->device && owner->device != UNKNOWN &&
				  filter->device != UNKNOWN))
		return false;
	return owner->layer == LAYER_TENSOR || !filter->skip_segments ||
	       gpu_framework_of(owner->trace) == FRAMEWORK_NONE;
}

/* Each field may be UNKNOWN. */
struct room {
	s64 total_bytes, others_bytes;
};

/* Not from a fresh reading: a program that probes for the largest size fails many times. */
static struct room room_on(struct gpu_tracker *tracker, s32 device)
{
	const struct nvml_reading *reading = nvml_read(tracker->gpus->nvml, false);

	for (const struct nvml_use *use = NULL; (use = gpu_next_use(tracker, reading, use));) {
		const struct nvml_unit *unit = gpu_unit_of(reading, use);

		if (unit->device == device && unit->total_bytes != UNKNOWN && use->bytes != UNKNOWN)
			return (struct room){unit->total_bytes,
					     MAX(unit->used_bytes - use->bytes, 0)};
	}
	return (struct room){UNKNOWN, UNKNOWN};
}

static const char *describe_state(const struct device_usage *usage, struct room room,
				  struct snapshot *incidents)
{
	const struct cache_totals *totals = usage->totals;
	g_autoptr(GString) text = g_string_new(NULL);

	if (totals)
		g_string_printf(text, "PyTorch had reserved %s, with %s of it in live tensors",
				format_size(totals->reserved_bytes).text,
				format_size(totals->allocated_bytes).text);
	else if (usage->has_tensors)
		g_string_printf(text, "Tensors allocated since attach held %s",
				format_size(usage->tensor_bytes).text);
	else
		g_string_printf(text, "The process held %s from the driver since attach",
				format_size(usage->block_bytes).text);
	if (room.total_bytes != UNKNOWN)
		g_string_append_printf(text, "; the GPU has %s, of which others used %s",
				       format_size(room.total_bytes).text,
				       format_size(room.others_bytes).text);
	return snapshot_printf(incidents, "%s.", text->str);
}

static const char *advise(const struct gpu_tracker *tracker, const struct device_usage *usage,
			  struct room room, u64 size_bytes)
{
	const struct cache_totals *totals = usage->totals;
	bool expandable = usage->has_expandable_segments || tracker->asked_for_expandable_segments;

	if (room.total_bytes != UNKNOWN && size_bytes > (u64)room.total_bytes)
		return "This one request is larger than the whole GPU: check its shape, or split "
		       "the work into pieces.";
	if (totals && !expandable && totals->reserved_bytes > totals->allocated_bytes &&
	    totals->reserved_bytes - totals->allocated_bytes >= size_bytes)
		return "The cache had enough free bytes, but not in one piece: run with "
		       "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.";
	if (room.others_bytes > room.total_bytes / 4)
		return "Other processes hold much of this GPU: move one of the jobs to another, or "
		       "free what the top holders no longer need.";
	return "Free what the top holders no longer need before this point, or ask for less at "
	       "once, such as with a smaller batch.";
}

void gpu_tracker_report_oom(struct gpu_tracker *tracker, s32 device, u64 size_bytes,
			    const struct cache_totals *totals, struct trace *trace,
			    struct snapshot *incidents)
{
	g_autoptr(GArray) usages = array_new(struct device_usage);

	gpu_usage_of(usages, device)->totals = totals;
	gpu_measure_usage(tracker, usages, UNKNOWN);
	const struct device_usage *usage = gpu_usage_of(usages, device);
	struct room room = room_on(tracker, device);
	struct holder_filter filter = {device, usage->has_tensors};
	g_autofree char *gpu =
		device == UNKNOWN ? g_strdup("A GPU") : g_strdup_printf("GPU %d", device);
	bool by_framework = g_steal_pointer(&tracker->refused_by_driver) != trace || totals;
	struct finding finding = {
		.kind = FINDING_GPU_OOM,
		.layer = by_framework ? LAYER_TENSOR : LAYER_GPU,
		.pid = tracker->pid,
		.device = device,
		.stack = trace_stack(trace),
		.bytes = MIN(size_bytes, INT64_MAX),
		.seconds_to_limit = UNKNOWN,
		.evidence = describe_state(usage, room, incidents),
		.advice = advise(tracker, usage, room, size_bytes),
	};

	finding.message =
		snapshot_printf(incidents, "%s ran out of memory: a request for %s failed.", gpu,
				format_size(finding.bytes).text);
	ledger_top_rows(tracker->ledger, holds_device_memory, &filter, &finding);
	for (u32 i = 0; i < finding.top_row_count; i++)
		finding.top_rows[i].pid = tracker->pid;
	g_array_append_val(incidents->findings, finding);
}
