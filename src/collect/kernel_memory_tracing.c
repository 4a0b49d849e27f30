/* The life cycle and the budget of the `kernel` layer. */
#include "collect/kernel_memory_tracing.h"

#include <math.h>

#include "base/clock.h"

/* The hooks may use this fraction of --max-overhead, and may save up unused time for SAVING_NS. */
#define BUDGET_FRACTION 0.25
#define SAVING_NS (20.0 * NS_PER_S)
/* The layer stays on for this long after kernel memory has stopped growing. */
#define LINGER_NS (20 * NS_PER_S)
/*
 * After this long of continuous recording, the results of earlier tracing windows are dropped,
 * since the live blocks are better evidence.
 */
#define UNBROKEN_NS (30 * NS_PER_S)
#define FIRST_SHIFT 16
#define LEAST_SHIFT 14
#define MOST_SHIFT 28
/*
 * The sampling interval doubles each time that this many more blocks are live, so that their map
 * never fills.
 */
#define BLOCKS_PER_DOUBLING (MAX_KERNEL_BLOCKS / 16)

/* The fraction of a CPU's time that the hooks may take; 0 for no limit. */
static double allowed_share(const struct kernel_layer *layer)
{
	const struct resources *resources = layer->members->resources;

	return MAX(resources_costs(resources).limit_pct, resources->options.limit.later_pct) / 100 *
	       BUDGET_FRACTION;
}

static void begin_recording(struct kernel_layer *layer)
{
	kernel_memory_sampling(layer->memory)->frees_only = false;
	layer->began_ns = monotonic_ns();
	layer->state = KERNEL_LAYER_RECORDING;
	if (kernel_memory_attach(layer->memory)) {
		layer->problem = "its tracepoints cannot be attached";
		kernel_layer_stop(layer);
	}
}

static void start(struct kernel_layer *layer)
{
	const struct resources *resources = layer->members->resources;

	if (!resources_has_probes(resources) || !resources_has(resources, LAYER_KERNEL) ||
	    kernel_memory_open(resources->context.kernel, &layer->memory, &layer->problem))
		return;
	if (!(layer->rows = kernel_rows_open(layer->members))) {
		layer->problem = "/proc/kallsyms hides the kernel's addresses from us; that takes "
				 "CAP_SYSLOG, and kernel.kptr_restrict below 2";
		kernel_layer_stop(layer);
		return;
	}
	layer->charged_ns = monotonic_ns();
	layer->credit_ns = allowed_share(layer) * SAVING_NS;
	layer->cost_ns = layer->span_ns = 0;
	*kernel_memory_sampling(layer->memory) = (struct kernel_sampling){
		.salt = layer->charged_ns,
		.interval_shift = FIRST_SHIFT,
		.wants_unowned = resources->options.target.kind == TARGET_ALL};
	begin_recording(layer);
}

void kernel_layer_open(struct kernel_layer *layer, struct members *members)
{
	*layer = (struct kernel_layer){.members = members};
	kernel_layer_steer(layer, false);
}

void kernel_layer_stop(struct kernel_layer *layer)
{
	g_clear_pointer(&layer->memory, kernel_memory_close);
	g_clear_pointer(&layer->rows, kernel_rows_close);
}

/* Adjusts the sampling interval so that recording blocks takes at most half of `allowed_ns`. */
static void adjust_interval(struct kernel_layer *layer, double sampling_ns, double allowed_ns)
{
	struct kernel_sampling *sampling = kernel_memory_sampling(layer->memory);
	double shift = sampling->interval_shift;

	if (allowed_ns > 0 && sampling_ns > allowed_ns / 2)
		shift += ceil(log2(2 * sampling_ns / allowed_ns));
	else if (allowed_ns == 0 || sampling_ns < allowed_ns / 8)
		shift--;
	u32 least_shift = LEAST_SHIFT + layer->block_count / BLOCKS_PER_DOUBLING;

	sampling->interval_shift = MIN(MAX((u32)shift, least_shift), MOST_SHIFT);
}

/* Returns what the hooks have cost since the last call. */
static double charge(struct kernel_layer *layer, u64 now_ns)
{
	struct kernel_memory_cost cost = kernel_memory_take_cost(layer->memory);
	double share = allowed_share(layer), elapsed_ns = (double)(now_ns - layer->charged_ns);
	double cost_ns = (double)(cost.hooks_ns + cost.sampling_ns);
	double kept = exp(-elapsed_ns / SAVING_NS);

	layer->charged_ns = now_ns;
	layer->cost_ns = layer->cost_ns * kept + cost_ns;
	layer->span_ns = layer->span_ns * kept + elapsed_ns;
	if (share > 0)
		layer->credit_ns =
			MIN(layer->credit_ns + share * elapsed_ns - cost_ns, share * SAVING_NS);
	if (layer->state == KERNEL_LAYER_RECORDING)
		adjust_interval(layer, (double)cost.sampling_ns, share * elapsed_ns);
	return cost_ns;
}

static void follow_budget(struct kernel_layer *layer, u64 now_ns)
{
	double cost_ns = charge(layer, now_ns);

	switch (layer->state) {
	case KERNEL_LAYER_RECORDING:
		if (now_ns - layer->began_ns >= UNBROKEN_NS)
			kernel_rows_forget_windows(layer->rows);
		if (layer->credit_ns >= 0)
			break;
		kernel_memory_sampling(layer->memory)->frees_only = true;
		layer->ended_ns = now_ns;
		layer->state = KERNEL_LAYER_DRAINING;
		break;
	case KERNEL_LAYER_DRAINING:
		kernel_memory_detach(layer->memory);
		kernel_rows_end_window(layer->rows,
				       (double)(layer->ended_ns - layer->began_ns) / NS_PER_S);
		layer->window_ns = cost_ns;
		layer->state = KERNEL_LAYER_RESTING;
		break;
	case KERNEL_LAYER_RESTING:
		if (layer->credit_ns >= MIN(layer->window_ns, allowed_share(layer) * SAVING_NS))
			begin_recording(layer);
	}
}

void kernel_layer_steer(struct kernel_layer *layer, bool is_wanted)
{
	u64 now_ns = monotonic_ns();

	if (is_wanted || layer->members->resources->options.names_kernel_layer)
		layer->wanted_ns = now_ns;
	if (!layer->wanted_ns || now_ns - layer->wanted_ns > LINGER_NS) {
		kernel_layer_stop(layer);
		layer->problem = NULL;
	} else if (layer->memory) {
		follow_budget(layer, now_ns);
	} else if (!layer->problem) {
		start(layer);
	}
}

GArray *kernel_layer_blocks(struct kernel_layer *layer)
{
	return layer->memory && layer->state != KERNEL_LAYER_RESTING
		       ? kernel_memory_blocks(layer->memory)
		       : array_new(struct kernel_block);
}

void kernel_layer_describe(struct kernel_layer *layer, const GArray *blocks, u64 older_ns,
			   struct snapshot *sample)
{
	if (layer->problem)
		snapshot_note(sample, "kernel memory has no stacks, as the kernel layer is off: %s",
			      layer->problem);
	if (!layer->memory) {
		sample->layers &= ~LAYER_BIT(LAYER_KERNEL);
		return;
	}
	double overhead_pct = 100 * layer->cost_ns / MAX(layer->span_ns, 1);

	layer->block_count = blocks->len;
	kernel_rows_count(layer->rows, blocks, older_ns);
	kernel_rows_describe(layer->rows, sample);
	sample->accuracy.overhead_pct += overhead_pct;
	sample->accuracy.neighbour_overhead_pct += overhead_pct;
}
