/*
 * Attributes each tensor of a training step to its PyTorch module. The names of a model's modules
 * are read when its outermost module is first seen running.
 */
#include "collect/tensor_origin_events.h"

#include "base/clock.h"
#include "base/log.h"
#include "model/gpu_cache.h"
#include "runtime/torch/modules.h"
#include "target/memory_read_cache.h"

#define CACHE_BYTES (2 * MIB)
#define MAX_NAMED_MODULES (1 << 17)
/* A job may build a new model at each step, so naming takes at most 1/NAMING_PACE of our time. */
#define NAMING_PACE 200
/* Naming may use this much CPU time before that limit applies. */
#define FIRST_NAMING_NS (NS_PER_S / 2)

static void keep_name(void *context, const struct torch_module *module)
{
	struct watched *process = context;
	struct torch_module *kept = table_put(&process->module_names, module->address, NULL);

	kept->name = catalog_string(process->resources->context.catalog, module->name);
	kept->block = module->block;
}

static void name_modules(struct watched *process, u64 root)
{
	const struct image *image = process->image;
	u64 now_ns = monotonic_ns(), cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	if (process->naming_paid_ns > now_ns + FIRST_NAMING_NS * NAMING_PACE ||
	    !image->python_symbols)
		return;
	struct page_cache *cache = page_cache_open(proc_live_thread(process->pid), CACHE_BYTES);

	if (!cache)
		return;
	struct python_heap heap = python_heap_open(
		&image->python->layout, image->python->runtime_address + image->python_bias,
		page_cache_resident(cache), page_cache_direct(cache));

	heap.own = image->own;
	heap.root = image->root;
	if (!process->module_names.count || process->module_names.count > MAX_NAMED_MODULES) {
		table_clear(&process->module_names);
		process->module_names = TABLE_OF(struct torch_module);
	}
	torch_visit_modules(&heap, root, keep_name, process);
	python_heap_close(&heap);
	page_cache_close(cache);
	cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	process->naming_paid_ns = MAX(process->naming_paid_ns, now_ns) + cpu_ns * NAMING_PACE;
	log_debug(
		"process %d: %zu PyTorch modules were matched to their names, after %.3f s of CPU",
		process->pid, process->module_names.count, (double)cpu_ns / NS_PER_S);
}

void step_tensors_handle(struct watched *process, const struct step_tensor_event *event)
{
	const struct allocations *allocations = process->tracker->allocations;
	bool on_host = event->event.source == SOURCE_HOST_TENSORS;
	const struct live_block *block = table_find(
		allocations_blocks(allocations, on_host ? POOL_HOST_TENSORS : POOL_DEVICE_TENSORS),
		event->address);

	if (!block || event->total_bytes > MAX_CACHE_BYTES)
		return;
	if (event->outer_module && !table_find(&process->module_names, event->outer_module))
		name_modules(process, event->outer_module);
	const struct torch_module *module =
		event->inner_module ? table_find(&process->module_names, event->inner_module)
				    : NULL;

	trace_stack(allocations_owner(allocations, block->holding)->trace);
	watched_tell(process, (struct fact){FACT_STEP_TENSOR,
					    .step_tensor = {event->address, (s64)event->total_bytes,
							    event->inner_module != 0,
							    module ? module->name : NULL,
							    module ? module->block : 0, on_host}});
}
