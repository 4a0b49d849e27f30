/*
 * Computes the tracking mode of each layer of a process. A layer's restart count (`generation`)
 * must change whenever the tracker discards any of its sums, or the diagnosis would mistake that
 * for freed memory.
 */
#include "tracker/tracking_modes.h"

static struct layer_state state_of_source(const struct tracker_options *options,
					  const struct tracked_process *process, enum source source)
{
	const struct source_tracker *status = &process->sources[source];
	bool sampled = process->status.sampled_sources >> source & 1 || options->sample_rate > 1;

	return (struct layer_state){
		.mode = !status->planned   ? MODE_EXACT
			: status->windowed ? MODE_WINDOWED
			: sampled          ? MODE_SAMPLED
					   : MODE_EXACT,
		.generation = status->restarts,
	};
}

void modes_describe(const struct tracker_options *options, const struct tracked_process *process,
		    struct process *out)
{
	struct layer_state host = state_of_source(options, process, SOURCE_HOST_TENSORS);
	struct layer_state device = state_of_source(options, process, SOURCE_DEVICE_TENSORS);
	const struct source_tracker *calls = &process->sources[SOURCE_MAPPINGS];
	bool samples_calls = process->status.sampled_sources >> SOURCE_MAPPINGS & 1;

	out->layers[LAYER_HEAP] = state_of_source(options, process, SOURCE_HEAP);
	/*
	 * The pages layer cannot see GPU tensors, so their mode takes precedence over that of host
	 * tensors.
	 */
	out->layers[LAYER_TENSOR] = process->status.has_device_tensors ? device : host;
	out->layers[LAYER_TENSOR].generation = host.generation + device.generation;
	out->layers[LAYER_GPU].generation = process->gpu_restarts;
	out->layers[LAYER_PINNED].generation = process->gpu_restarts;
	out->layers[LAYER_PAGES].mode = MODE_SAMPLED;
	out->layers[LAYER_MMAP] = (struct layer_state){
		.mode = calls->windowed ? MODE_WINDOWED
			: samples_calls ? MODE_SAMPLED
					: MODE_EXACT,
		.generation = calls->restarts,
	};
	out->mode = MAX(out->layers[LAYER_HEAP].mode, MAX(host.mode, device.mode));
	if (options->has_no_probes)
		out->mode = MODE_SAMPLED;
	if (calls->windowed && options->layers & LAYER_BIT(LAYER_MMAP))
		out->mode = MODE_WINDOWED;
}
