/* Finds the peak on each GPU, by combining a trace of its steps with the allocator's counters. */
#include "model/field_tables.h"
#include "tracker/gpu/state.h"
#include "tracker/steps/peak.h"
#include "tracker/steps/trace.h"

struct device_steps {
	s32 device;
	struct step_trace trace;
	s64 most_ever_bytes;
	bool lacks_trace;
};

static void clear_steps(void *steps)
{
	step_trace_close(&((struct device_steps *)steps)->trace);
}

void gpu_peaks_open(struct gpu_tracker *gpu)
{
	gpu->steps = array_new(struct device_steps);
	g_array_set_clear_func(gpu->steps, clear_steps);
}

static struct device_steps *steps_of(struct gpu_tracker *gpu, s32 device)
{
	array_for_each(struct device_steps, steps, gpu->steps)
		if (steps->device == device)
			return steps;
	struct device_steps fresh = {.device = device};

	step_trace_open(&fresh.trace);
	g_array_append_val(gpu->steps, fresh);
	return &g_array_index(gpu->steps, struct device_steps, gpu->steps->len - 1);
}

void gpu_tracker_end_steps(struct gpu_tracker *gpu, bool is_whole, u64 now_ns)
{
	array_for_each(struct device_steps, steps, gpu->steps)
		step_trace_end(&steps->trace, is_whole, now_ns);
}

void gpu_tracker_add_tensor(struct gpu_tracker *gpu, const struct step_tensor_fact *fact)
{
	const struct live_block *block = table_find(
		allocations_blocks(gpu->allocations, POOL_DEVICE_TENSORS), fact->address);
	const struct owner *owner =
		block ? allocations_owner(gpu->allocations, block->holding) : NULL;

	if (!owner || !owner->trace->stack || block->size_bytes > MAX_BLOCK_BYTES)
		return;
	struct device_steps *steps = steps_of(gpu, owner->device);

	steps->most_ever_bytes = MAX(steps->most_ever_bytes, fact->total_bytes);
	step_trace_add(&steps->trace, fact, (s64)block->size_bytes, owner->trace->stack,
		       block->time_ns);
}

void gpu_tracker_remove_tensor(struct gpu_tracker *gpu, u64 address)
{
	array_for_each(struct device_steps, steps, gpu->steps)
		step_log_remove(&steps->trace.log, address);
}

struct step_knowledge gpu_tracker_steps(const struct gpu_tracker *gpu)
{
	struct step_knowledge known = {false, false};

	array_for_each(const struct device_steps, steps, gpu->steps) {
		known.has_trace |= steps->trace.traced != NULL;
		known.lacks_trace |= steps->lacks_trace;
	}
	return known;
}

static struct peak *add_peak(const struct snapshot *traced, struct snapshot *out)
{
	u32 index = traced ? peaks_copy(traced, out) : out->peaks->len;

	if (!traced) {
		g_array_set_size(out->peaks, index + 1);
		shape_reset(&peak_shape, &g_array_index(out->peaks, struct peak, index));
	}
	return &g_array_index(out->peaks, struct peak, index);
}

static void place_peak(const struct gpu_tracker *gpu, const struct gpu_reading *reading,
		       s32 ordinal, struct peak *peak)
{
	const struct device_reading *device = gpu_device_reading(reading->devices, ordinal);

	peak->pid = gpu->pid;
	peak->device = gpu_device_number(reading->devices, ordinal);
	peak->role_bytes[TENSORS_OTHER] += peak->bytes - roles_sum(peak->role_bytes);
	if (!device || device->total_bytes == UNKNOWN)
		return;
	peak->capacity_bytes = device->total_bytes;
	if (device->used_bytes != UNKNOWN && peak->reserved_bytes != UNKNOWN)
		peak->usable_bytes = device->total_bytes - MAX(device->reserved_bytes, 0) -
				     MAX(device->used_bytes - peak->reserved_bytes, 0);
}

/*
 * A traced peak is exact. The allocator's counters show whether that peak is still current, and
 * provide an estimate until a step has been traced.
 */
void gpu_peaks_describe(struct gpu_tracker *gpu, const struct gpu_reading *reading, u64 now_ns)
{
	array_for_each(const struct cache_reading, cache, reading->caches) {
		struct peak_bounds bounds = cache->step_timing.peak;
		struct device_steps *steps = steps_of(gpu, cache->device);

		if (peaks_find(gpu->reckoned, gpu->pid,
			       gpu_device_number(reading->devices, cache->device), false))
			continue;
		steps->trace.step_s = cache->step_timing.step_s;
		steps->trace.floor_bytes = cache->step_timing.floor_bytes;
		steps->trace.peak_bytes = bounds.least_bytes;
		if (steps->trace.step_s > 0 &&
		    step_peak_is_below(bounds.most_bytes, step_trace_bytes(&steps->trace)))
			g_clear_pointer(&steps->trace.traced, snapshot_unref);
		step_trace_take(&steps->trace, now_ns);
		steps->lacks_trace =
			cache->framework == FRAMEWORK_PYTORCH && steps->trace.step_s > 0 &&
			step_peak_is_below(step_trace_bytes(&steps->trace), bounds.least_bytes);
		struct peak *peak = add_peak(steps->trace.traced, gpu->reckoned);

		peak->bytes = steps->trace.traced ? MAX(peak->bytes, bounds.least_bytes)
						  : bounds.most_bytes;
		if (steps->trace.traced &&
		    step_peak_is_below(step_trace_bytes(&steps->trace), peak->bytes))
			peak->missed_bytes = peak->bytes - step_trace_bytes(&steps->trace);
		peak->floor_bytes = MIN(cache->step_timing.floor_bytes, peak->bytes);
		if (steps->trace.traced)
			peak->elapsed_s = (double)steps->trace.traced_ns / NS_PER_S;
		else
			peak->older_bytes = peak->floor_bytes;
		peak->reserved_bytes = cache->counters.reserved_bytes;
		peak->most_ever_bytes = MAX(cache->counters.peak_bytes, steps->most_ever_bytes);
		place_peak(gpu, reading, cache->device, peak);
		/*
		 * BFC stops at its own memory limit, and other tensors cannot use a CUDA graph's
		 * pool.
		 */
		if (cache->framework != FRAMEWORK_PYTORCH)
			peak->usable_bytes = UNKNOWN;
		else if (cache->listing && peak->usable_bytes != UNKNOWN)
			peak->usable_bytes =
				MAX(peak->usable_bytes - cache->listing->private_idle_bytes, 0);
	}
	snapshot_hold_stacks(gpu->reckoned);
}

/* How many Python frames two stacks have in common, counted from the outermost. */
static u32 shared_depth(const struct stack *a, const struct stack *b)
{
	u32 count = 0;

	for (u32 i = a->depth, j = b->depth;; count++) {
		while (i && a->frames[i - 1]->kind != FRAME_PYTHON)
			i--;
		while (j && b->frames[j - 1]->kind != FRAME_PYTHON)
			j--;
		if (!i || !j)
			return count;
		i--, j--;
		if (frame_site(a->frames[i]) != frame_site(b->frames[j]) ||
		    a->frames[i]->line != b->frames[j]->line)
			return count;
	}
}

/*
 * Returns the bytes of live tensors left by the previous failed attempt. The stacks of the two
 * failures diverge at the call that failed first. That call has ended, so only its exception's
 * traceback should be keeping the local variables that it created.
 */
static s64 retried_bytes(const struct device_steps *steps, const struct stack *stack)
{
	if (!steps->trace.failed_stack)
		return UNKNOWN;
	u32 depth = shared_depth(steps->trace.failed_stack, stack);
	s64 bytes = 0;

	for (u32 i = 0; i < steps->trace.failed_at; i++) {
		const struct step_tensor *tensor = step_tensor_at(&steps->trace.log, i);

		if (tensor->freed_at == NEVER && tensor->role >= TENSORS_ACTIVATIONS &&
		    tensor->kept_at == NEVER &&
		    shared_depth(steps->trace.failed_stack, tensor->stack) > depth)
			bytes += tensor->size_bytes;
	}
	return bytes;
}

struct snapshot *gpu_peaks_describe_failure(struct gpu_tracker *gpu,
					    const struct gpu_oom_fact *failure,
					    struct incident *incident)
{
	struct device_steps *steps = steps_of(gpu, failure->device);
	g_autoptr(Snapshot) traced = NULL;

	if (incident->allocated_bytes == UNKNOWN)
		return NULL;
	if (steps->trace.log.tensors->len)
		traced = step_peak_of_failure(&steps->trace.log, incident->allocated_bytes);
	struct snapshot *out = snapshot_new();
	struct peak *peak = add_peak(traced, out);

	peak->is_failure = true;
	peak->elapsed_s = incident->finding.elapsed_s;
	peak->bytes = MAX(peak->bytes, incident->allocated_bytes);
	/* NVML's figures are from the previous reading, so use that reading's reserved bytes. */
	array_for_each(const struct cache_reading, cache, failure->reading->caches) {
		if (cache->device != failure->device)
			continue;
		peak->floor_bytes = MIN(cache->step_timing.floor_bytes, peak->bytes);
		peak->reserved_bytes = cache->counters.reserved_bytes;
	}
	if (!traced)
		peak->older_bytes = peak->floor_bytes == UNKNOWN ? peak->bytes : peak->floor_bytes;
	place_peak(gpu, failure->reading, failure->device, peak);
	peak->reserved_bytes = incident->reserved_bytes;
	incident->retried_bytes = retried_bytes(steps, failure->trace->stack);
	stack_replace(&steps->trace.failed_stack, failure->trace->stack);
	steps->trace.failed_at = steps->trace.log.tensors->len;
	snapshot_hold_stacks(out);
	return out;
}
