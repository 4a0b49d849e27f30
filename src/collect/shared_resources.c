/*
 * Opens what all watched processes share: the BPF programs for the layers that work on this
 * machine, the thread that reads their events, the governor that limits their cost, and the
 * tracker.
 */
#include "collect/shared_resources.h"

#include "base/log.h"
#include "base/memory_quota.h"
#include "probe/links.h"

#define DEFAULT_MAX_BLOCKS 800000
#define EXACT_MAX_BLOCKS 3200000
#define RING_BYTES (8 * MIB)
#define EXACT_RING_BYTES (16 * MIB)
/* The ring buffer gets at most 1/RING_PARTS of our spare memory, and live blocks 1/BLOCK_PARTS. */
#define RING_PARTS 128
#define BLOCK_PARTS 8
/* Beside the maps, loading the programs takes about this much for a moment. */
#define LOADING_BYTES ((s64)(16 * MIB))
#define LEAST_RING_BYTES ((s64)MIB)
#define LEAST_BLOCKS 16384
/* What one live block costs, in the BPF map and our own tables together. */
#define BYTES_PER_BLOCK 256

#define UPROBE_LAYERS                                                                              \
	(LAYER_BIT(LAYER_HEAP) | LAYER_BIT(LAYER_GPU) | LAYER_BIT(LAYER_PINNED) |                  \
	 LAYER_BIT(LAYER_TENSOR))

static void drop_layers(struct resources *resources, u32 layers, const char *note)
{
	if (!(resources->options.layers & layers))
		return;
	resources->options.layers &= ~layers;
	g_ptr_array_add(resources->notes, g_strdup(note));
	log_warning("%s", note);
}

static void go_without_probes(struct resources *resources, const char *why)
{
	resources->options.layers = LAYER_BIT(LAYER_PAGES);
	g_ptr_array_add(resources->notes,
			g_strconcat("there are no probes, so no stacks, and short-lived "
				    "processes go unseen: ",
				    why, NULL));
}

/* Fails, or continues without probes. If we ran out of memory or descriptors, it always fails. */
static int meet_obstacle(struct resources *resources, struct obstacle obstacle)
{
	if (resources->options.probes == PROBES_NEEDED || obstacle.error == -ENOMEM ||
	    obstacle.error == -EMFILE)
		return log_error(obstacle.error, "%s", obstacle.text);
	go_without_probes(resources, obstacle.text);
	return 0;
}

static struct kernel_options size_maps(struct resources *resources)
{
	const struct collector_options *options = &resources->options;
	bool exact = !options->limit.first_pct;
	s64 spare_bytes = quota_spare_bytes();
	s64 ring_bytes = CLAMP(spare_bytes / RING_PARTS, LEAST_RING_BYTES,
			       (s64)(exact ? EXACT_RING_BYTES : RING_BYTES));
	u64 affordable_blocks = MAX(spare_bytes / BLOCK_PARTS / BYTES_PER_BLOCK, LEAST_BLOCKS);

	resources->max_blocks = MIN(options->max_blocks, affordable_blocks);
	/*
	 * The map has room for the blocks recorded before the limit forces sampling, and for
	 * sampled blocks after that.
	 */
	u64 map_blocks = MAX(resources->max_blocks * 5ULL / 4, MIN(affordable_blocks, 1 << 18));

	return (struct kernel_options){
		.uprobes = options->layers & UPROBE_LAYERS,
		.pages = resources_has(resources, LAYER_PAGES),
		.mappings = resources_has(resources, LAYER_MMAP),
		.follow_children = !options->target.no_children,
		.report_candidates = options->target.kind > TARGET_COMMAND,
		.min_size_bytes = options->min_size_bytes,
		.max_size_bytes = options->max_size_bytes,
		.sample_rate = options->sample_rate,
		.max_blocks = MIN(map_blocks, UINT32_MAX),
		.ring_bytes = 1U << (g_bit_storage(ring_bytes) - 1),
	};
}

static void try_features(struct resources *resources)
{
	features_probe(resources->closer, &resources->features);
	resources->has_features = true;
	if (!resources->features.uprobes)
		drop_layers(resources, UPROBE_LAYERS,
			    "uprobes cannot be attached here, so the heap, gpu, pinned and tensor "
			    "layers are off");
	if (!resources->features.fault_tracepoints)
		drop_layers(resources, LAYER_BIT(LAYER_PAGES),
			    "this kernel cannot trace page faults (arm64 needs Linux 6.4), so the "
			    "pages layer is off");
}

int resources_load_probes(struct resources *resources, char **problem)
{
	struct image_context *context = &resources->context;

	if (!quota_permits(LOADING_BYTES, OMITTED_PROBES))
		return -ENOBUFS;
	if (!resources->has_features)
		try_features(resources);
	if (!resources->options.layers) {
		*problem = g_strdup("none of those layers works here; try `memleak-gpu doctor`");
		return -EOPNOTSUPP;
	}
	struct kernel_options wanted = size_maps(resources);
	int error = kernel_open(&wanted, &resources->features, resources->closer, &context->kernel,
				problem);

	if (error)
		return error;
	if ((error = ring_reader_open(context->kernel, &resources->ring_reader))) {
		*problem = g_strdup_printf("cannot read events from the kernel: %s",
					   g_strerror(-error));
		g_clear_pointer(&context->kernel, kernel_close);
		return error;
	}
	resources->governor =
		governor_open(context->kernel, resources->ring_reader, resources->closer,
			      &resources->options.limit, resources->options.stands_by);
	if (context->modules)
		modules_use_kernel(context->modules, context->kernel);
	resources->probes_await_memory = false;
	return 0;
}

void resources_unload_probes(struct resources *resources)
{
	struct image_context *context = &resources->context;

	for (int drop = 0; drop < DROP_COUNT; drop++)
		resources->past_drops[drop] += kernel_drops(context->kernel, drop);
	modules_use_kernel(context->modules, NULL);
	g_clear_pointer(&resources->governor, governor_close);
	g_clear_pointer(&resources->ring_reader, ring_reader_close);
	g_clear_pointer(&context->kernel, kernel_close);
	resources->probes_await_memory = resources->were_probes_unloaded = true;
}

static int open_kernel(struct resources *resources)
{
	struct collector_options *options = &resources->options;
	struct obstacle obstacle = features_obstacle();
	g_autofree char *problem = NULL;

	if (obstacle.error)
		return meet_obstacle(resources, obstacle);
	options->max_blocks = options->max_blocks
				      ?: options->limit.first_pct ? DEFAULT_MAX_BLOCKS
								  : EXACT_MAX_BLOCKS;
	int error = resources_load_probes(resources, &problem);

	resources->probes_await_memory = error == -ENOBUFS;
	if (!options->layers)
		return log_error(error, "%s", problem);
	return !error || resources->probes_await_memory
		       ? 0
		       : meet_obstacle(resources, (struct obstacle){error, problem});
}

static struct tracker *open_tracker(const struct resources *resources)
{
	const struct collector_options *options = &resources->options;

	return tracker_open(&(struct tracker_options){
		.layers = options->layers,
		.sample_rate = options->sample_rate,
		.min_size_bytes = options->min_size_bytes,
		.max_size_bytes = options->max_size_bytes,
		.follows_cgroup = options->target.kind > TARGET_COMMAND,
		.has_no_probes = !resources_has_probes(resources),
		.no_trace = traces_empty(resources->context.traces),
	});
}

int resources_open(struct resources *resources, const struct collector_options *options,
		   struct catalog *catalog)
{
	struct image_context *context = &resources->context;

	resources->options = *options;
	resources->closer = closer_open();
	resources->notes = g_ptr_array_new_with_free_func(g_free);
	int error = options->probes == PROBES_UNWANTED ? 0 : open_kernel(resources);

	if (error)
		return error;
	if (options->probes == PROBES_UNWANTED)
		go_without_probes(resources, "leave out --no-probes to get them");
	/* If the probes are loaded later, return probes may prove unsafe, so plan without them. */
	struct plan_options planning = {resources->has_features
						? resources->features.safe_return_probes
						: !resources->probes_await_memory,
					options->object, options->symbols_prefix};

	context->catalog = catalog;
	context->own_names = options->target.own_names;
	context->modules = modules_open(context->kernel, catalog, &planning);
	context->traces = traces_open(catalog);
	resources->cgroups = cgroups_open();
	resources->gpus = gpus_open(GPU_PATIENCE_LIVE_NS);
	resources->tracker = open_tracker(resources);
	return 0;
}

void resources_close(struct resources *resources)
{
	governor_close(resources->governor);
	ring_reader_close(resources->ring_reader);
	tracker_close(resources->tracker);
	traces_close(resources->context.traces);
	modules_close(resources->context.modules);
	kernel_close(resources->context.kernel);
	closer_close(resources->closer);
	gpus_close(resources->gpus);
	g_clear_pointer(&resources->cgroups, cgroups_close);
	g_ptr_array_unref(resources->notes);
}
