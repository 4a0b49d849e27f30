/* Finds a framework's GPU cache that is large or keeps growing, although no step needs it. */
#include "diagnose/causes.h"
#include "model/frameworks.h"

static const struct stack *largest_segment_stack(const struct subject *subject, s32 device)
{
	const struct group *largest = NULL;

	for (struct group *line = subject->judged; line; line = line->next_judged)
		if (line->key.scope == SCOPE_LINE && line->key.layer == LAYER_GPU &&
		    line->key.device == device && (!largest || line->bytes > largest->bytes) &&
		    stack_fills_gpu_cache(line->stack))
			largest = line;
	return largest ? largest->stack : NULL;
}

static enum cause_kind why_idle(const struct device_state *device, double idle_bytes)
{
	const struct gpu_account *account = &device->account;

	if (device->framework != FRAMEWORK_PYTORCH || account->releasable_bytes == UNKNOWN)
		return CAUSE_NONE;
	if (account->stream_count >= MANY_STREAMS &&
	    (double)account->side_stream_bytes >= idle_bytes / MAJORITY_PARTS)
		return CAUSE_STREAM_CACHES;
	if ((double)account->releasable_bytes < idle_bytes / MAJORITY_PARTS)
		return account->expandable_segments ? CAUSE_NONE : CAUSE_SPLIT_SEGMENTS;
	const struct history *tensors = &device->tensors.trend.history;
	const struct climb *climb = &device->spare.climb;

	/*
	 * Each step's peak is a little higher than the last, while the memory kept between steps is
	 * flat.
	 */
	return device->spare.rising &&
			       (double)account->tensor_high_bytes >
				       tensors->points[history_index(tensors, climb->from_s)]
					       .high_bytes
		       ? CAUSE_GROWING_SIZES
		       : CAUSE_NONE;
}

/*
 * Between two steps most of a healthy cache is idle, so only what is idle at each step's peak
 * counts.
 */
void find_gpu_caches(const struct groups *groups, struct subject *subject, GArray *causes)
{
	array_for_each(const struct device_state, device, subject->devices) {
		const struct gpu_account *account = &device->account;
		const struct history *spare = &device->spare.history;
		double steps_s = CACHE_STEPS * account->step_s;
		double from_s = groups->now_s - MAX(SHORTEST_WINDOW_S, steps_s);
		bool is_rising = device->spare.rising && !device->tensors.trend.rising;
		double idle_bytes =
			is_rising ? history_latest(spare) : history_floor_since(spare, from_s);

		if (account->cached_bytes == UNKNOWN || account->tensor_bytes == UNKNOWN ||
		    groups->now_s - history_start_s(spare) < MAX(SETTLED_S, steps_s) ||
		    idle_bytes < LEAST_CACHED_BYTES ||
		    (!is_rising &&
		     idle_bytes < history_high_since(&device->tensors.trend.history, from_s, 0)))
			continue;

		struct cause cause = {
			.kind = FINDING_GPU_CACHE,
			.layer = LAYER_GPU,
			.subject = subject,
			.pid = subject->process.pid,
			.on_device = true,
			.device = account->device,
			.stack = largest_segment_stack(subject, account->device),
			.bytes = account->cached_bytes - MAX(account->private_pool_bytes, 0),
			.since_s = is_rising ? device->spare.since_s
					     : level_since_s(spare, idle_bytes,
							     idle_bytes / LEVEL_PARTS),
			.climb = is_rising ? device->spare.climb : (struct climb){0},
			.why = why_idle(device, idle_bytes),
			.reserve_bytes_per_s = is_rising ? device->spare.climb.bytes_per_s : 0,
		};

		g_array_append_val(causes, cause);
	}
}
