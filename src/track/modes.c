/*
 * How closely each layer of a process is followed. A layer's generation must change whenever any of
 * its rows is emptied by us, or the diagnosis would take that for a free.
 */
#include "track/tracker_private.h"

static struct layer_state state_of_source(const struct tracker *tracker,
					  const struct tracked *process, enum source source)
{
	const struct source_status *status = &process->sources[source];
	bool sampled =
		process->state->sources[source].interval_shift || tracker->options.sample_rate > 1;

	return (struct layer_state){
		.mode = !status->planned   ? MODE_EXACT
			: status->windowed ? MODE_WINDOWED
			: sampled          ? MODE_SAMPLED
					   : MODE_EXACT,
		.generation = status->restarts,
	};
}

void modes_describe(const struct tracker *tracker, const struct tracked *process,
		    struct process *out)
{
	struct layer_state host = state_of_source(tracker, process, SOURCE_HOST_TENSORS);
	struct layer_state device = state_of_source(tracker, process, SOURCE_DEVICE_TENSORS);
	const struct source_status *calls = &process->sources[SOURCE_MAPPINGS];
	bool uses_device = process->state->sources[SOURCE_DEVICE_TENSORS].trap_ns;

	out->layers[LAYER_HEAP] = state_of_source(tracker, process, SOURCE_HEAP);
	/* No page stands behind a GPU tensor, so the layer is judged by how those are followed. */
	out->layers[LAYER_TENSOR] = uses_device ? device : host;
	out->layers[LAYER_TENSOR].generation = host.generation + device.generation;
	out->layers[LAYER_GPU].generation = process->gpu_restarts;
	out->layers[LAYER_PINNED].generation = process->gpu_restarts;
	out->layers[LAYER_PAGES].mode = MODE_SAMPLED;
	out->layers[LAYER_MMAP] = (struct layer_state){
		.mode = calls->windowed                                           ? MODE_WINDOWED
			: process->state->sources[SOURCE_MAPPINGS].interval_shift ? MODE_SAMPLED
										  : MODE_EXACT,
		.generation = calls->restarts,
	};
	out->mode = MAX(out->layers[LAYER_HEAP].mode, MAX(host.mode, device.mode));
	if (calls->windowed && tracker_has(tracker, LAYER_MMAP))
		out->mode = MODE_WINDOWED;
}
