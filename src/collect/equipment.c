/* Loads the BPF programs for the layers that work here, and starts what serves them. */
#include "collect/equipment.h"

#include "base/log.h"
#include "probe/links.h"

#define DEFAULT_MAX_BLOCKS 800000
#define EXACT_MAX_BLOCKS 3200000
#define RING_BYTES (8 * MIB)
#define EXACT_RING_BYTES (16 * MIB)

#define UPROBE_LAYERS (ALL_LAYERS & ~(LAYER_BIT(LAYER_PAGES) | LAYER_BIT(LAYER_MMAP)))

static void drop_layers(struct equipment *equipment, u32 layers, const char *note)
{
	if (!(equipment->options.layers & layers))
		return;
	equipment->options.layers &= ~layers;
	g_ptr_array_add(equipment->notes, g_strdup(note));
	log_warning("%s", note);
}

static void go_without_probes(struct equipment *equipment, const char *why)
{
	equipment->options.layers = LAYER_BIT(LAYER_PAGES);
	g_ptr_array_add(equipment->notes,
			g_strconcat("there are no probes, so no stacks, and kills and short-lived "
				    "processes go unseen: ",
				    why, NULL));
}

/* Our own want of memory or descriptors is no reason to go on without probes. */
static int meet_obstacle(struct equipment *equipment, struct obstacle obstacle)
{
	if (equipment->options.probes == PROBES_NEEDED || obstacle.error == -ENOMEM ||
	    obstacle.error == -EMFILE)
		return log_error(obstacle.error, "%s", obstacle.text);
	go_without_probes(equipment, obstacle.text);
	return 0;
}

static int open_kernel(struct equipment *equipment)
{
	struct collector_options *options = &equipment->options;
	bool exact = !options->limit.first_pct;
	struct obstacle obstacle = features_obstacle();
	g_autofree char *problem = NULL;
	struct features features;

	if (obstacle.error)
		return meet_obstacle(equipment, obstacle);
	features_probe(equipment->closer, &features);
	if (!features.uprobes)
		drop_layers(equipment, UPROBE_LAYERS,
			    "uprobes cannot be attached here, so the heap, gpu, pinned and tensor "
			    "layers are off");
	if (!features.fault_tracepoints)
		drop_layers(equipment, LAYER_BIT(LAYER_PAGES),
			    "the kernel has no page-fault tracepoints, so the pages layer is off");
	if (!options->layers)
		return log_error(-EOPNOTSUPP,
				 "none of those layers works here; try `memleak-gpu doctor`");
	options->max_blocks = options->max_blocks ?: exact ? EXACT_MAX_BLOCKS : DEFAULT_MAX_BLOCKS;

	struct kernel_options wanted = {
		.uprobes = options->layers & UPROBE_LAYERS,
		.pages = equipment_has(equipment, LAYER_PAGES),
		.mappings = equipment_has(equipment, LAYER_MMAP),
		.follow_children = !options->target.no_children,
		.has_command = options->target.kind == TARGET_COMMAND,
		.report_candidates = options->target.kind > TARGET_COMMAND,
		.min_size_bytes = options->min_size_bytes,
		.max_size_bytes = options->max_size_bytes,
		.sample_rate = options->sample_rate,
		/* Room for the blocks that come before sampling sets in, and for the sampled ones.
		 */
		.max_blocks = MIN(MAX(options->max_blocks * 5ULL / 4, 1 << 18), UINT32_MAX),
		.ring_bytes = exact ? EXACT_RING_BYTES : RING_BYTES,
	};

	int error = kernel_open(&wanted, &features, equipment->closer, &equipment->context.kernel,
				&problem);

	if (error)
		return meet_obstacle(equipment, (struct obstacle){error, problem});
	if ((error = drain_open(equipment->context.kernel, &equipment->drain)))
		return log_error(error, "cannot read events from the kernel: %s",
				 g_strerror(-error));
	equipment->governor = governor_open(equipment->context.kernel, equipment->drain,
					    equipment->closer, &options->limit, options->stands_by);
	return 0;
}

static struct books *open_books(const struct equipment *equipment)
{
	const struct collector_options *options = &equipment->options;

	return books_open(&(struct books_options){
		.layers = options->layers,
		.sample_rate = options->sample_rate,
		.min_size_bytes = options->min_size_bytes,
		.max_size_bytes = options->max_size_bytes,
		.follows_cgroup = options->target.kind > TARGET_COMMAND,
		.has_no_probes = !equipment_has_probes(equipment),
		.no_trace = traces_empty(equipment->context.traces),
	});
}

int equipment_open(struct equipment *equipment, const struct collector_options *options,
		   struct catalog *catalog)
{
	struct image_context *context = &equipment->context;

	equipment->options = *options;
	equipment->closer = closer_open();
	equipment->notes = g_ptr_array_new_with_free_func(g_free);
	int error = options->probes == PROBES_UNWANTED ? 0 : open_kernel(equipment);

	if (error)
		return error;
	if (options->probes == PROBES_UNWANTED)
		go_without_probes(equipment, "leave out --no-probes to get them");
	struct plan_options planning = {
		!context->kernel || kernel_features(context->kernel)->safe_return_probes,
		options->object, options->symbols_prefix};

	context->catalog = catalog;
	context->own_names = options->target.own_names;
	context->modules = modules_open(context->kernel, catalog, &planning);
	context->traces = traces_open(catalog);
	equipment->cgroups = cgroups_open();
	equipment->gpus = gpus_open(NVML_LIBRARY);
	equipment->books = open_books(equipment);
	return 0;
}

void equipment_close(struct equipment *equipment)
{
	governor_close(equipment->governor);
	drain_close(equipment->drain);
	books_close(equipment->books);
	traces_close(equipment->context.traces);
	modules_close(equipment->context.modules);
	kernel_close(equipment->context.kernel);
	closer_close(equipment->closer);
	gpus_close(equipment->gpus);
	g_clear_pointer(&equipment->cgroups, cgroups_close);
	g_ptr_array_unref(equipment->notes);
}
