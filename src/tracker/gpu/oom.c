/* Describes a GPU out-of-memory failure: which stacks held the device's memory, and how much. */
#include "tracker/gpu/state.h"

struct holder_filter {
	s32 device;
	bool skip_segments; /* counting segments would count the tensors in them twice */
};

static bool holds_device_memory(const struct owner *owner, const void *context)
{
	const struct holder_filter *filter = context;

	if (!owner->on_device || (owner->device != filter->device && owner->device != UNKNOWN &&
				  filter->device != UNKNOWN))
		return false;
	return owner->layer == LAYER_TENSOR || !filter->skip_segments ||
	       !stack_fills_gpu_cache(owner->trace->stack);
}

struct snapshot *gpu_tracker_describe_failure(struct gpu_tracker *gpu,
					      const struct gpu_oom_fact *failure,
					      struct incident *incident)
{
	const GArray *devices = failure->reading->devices;
	const struct device_reading *room = gpu_device_reading(devices, failure->device);
	g_autoptr(GArray) usages = array_new(struct device_usage);

	gpu_usage_of(usages, failure->device)->totals = failure->totals;
	gpu_measure_usage(gpu, failure->reading->caches, usages, UNKNOWN);
	const struct device_usage *usage = gpu_usage_of(usages, failure->device);
	struct holder_filter filter = {failure->device, usage->has_tensors};
	struct finding *finding = &incident->finding;

	if (failure->totals) {
		incident->allocated_bytes =
			(s64)MIN(failure->totals->allocated_bytes, MAX_BLOCK_BYTES);
		incident->reserved_bytes =
			(s64)MIN(failure->totals->reserved_bytes, MAX_BLOCK_BYTES);
	}
	if (room && room->total_bytes != UNKNOWN && room->process_bytes != UNKNOWN) {
		incident->device_total_bytes = room->total_bytes;
		incident->others_bytes = MAX(room->used_bytes - room->process_bytes, 0);
	}
	incident->tensor_bytes = usage->has_tensors ? usage->tensor_bytes : UNKNOWN;
	incident->driver_bytes = usage->block_bytes;
	incident->expandable_segments =
		usage->has_expandable_segments || failure->reading->asked_for_expandable_segments;
	allocations_top_rows(gpu->allocations, holds_device_memory, &filter, finding);
	finding->device = gpu_device_number(devices, failure->device);
	for (struct row *row = finding->top_rows; row < finding->top_rows + finding->top_row_count;
	     row++)
		row->device = gpu_device_number(devices, row->device);
	return gpu_peaks_describe_failure(gpu, failure, incident);
}
