/*
 * Selects a process's probes: gives the governor, which attaches probes within the slowdown budget,
 * a plan for each binary that has something to probe.
 */
#include "collect/probe_selection.h"

#include "base/log.h"
#include "collect/preload_unwind_tables.h"

static bool wants_source(const struct resources *resources, const struct plan *plan,
			 enum source source)
{
	if (source == SOURCE_DRIVER)
		return resources_has(resources, LAYER_GPU) ||
		       resources_has(resources, LAYER_PINNED) ||
		       (resources_has(resources, LAYER_TENSOR) && !plan->is_driver);
	return resources_has(resources, source == SOURCE_HEAP ? LAYER_HEAP : LAYER_TENSOR);
}

static void add_module(struct watched *process, const struct module *module)
{
	const struct resources *resources = process->resources;
	struct plan *plan = module->plan;

	if (!resources_has_probes(resources)) {
		if (plan && plan->probes[SOURCE_DRIVER]->len)
			watched_gpu(process);
		return;
	}
	for (int source = 0; plan && source < UPROBE_SOURCE_COUNT; source++) {
		if (!plan->probes[source]->len || !wants_source(resources, plan, source))
			continue;
		watched_tell(process, (struct fact){FACT_SOURCE_PLANNED,
						    .time_ns = process->space.code_mapped_ns,
						    .source.source = source});
		governor_add_plan(resources->governor, process->governed, plan, source);
	}
}

static GPtrArray *modules_of(const struct image *image)
{
	GPtrArray *modules = g_ptr_array_new();

	if (image->expected)
		g_ptr_array_extend(modules, image->expected->modules, NULL, NULL);
	array_for_each(const struct mapped_code, mapped, image->code)
		if (mapped->module)
			g_ptr_array_add(modules, mapped->module);
	return modules;
}

/*
 * A signal handler on a stack at a higher address may interrupt the allocator and call it again.
 * The second return probe then makes the kernel discard the first, and later kill the process. One
 * process's return probe is armed in every process that traps on that instruction, so all of them
 * must do without return probes.
 */
static void avoid_return_probes(const struct resources *resources, const GPtrArray *modules)
{
	const struct module *hazard = NULL;

	for (u32 i = 0; i < modules->len && !hazard; i++)
		if (((const struct module *)modules->pdata[i])->switches_stacks)
			hazard = modules->pdata[i];
	for (u32 i = 0; hazard && i < modules->len; i++) {
		struct module *module = modules->pdata[i];

		if (!module->has_return_probes || !module->plan || !module->plan->allocator)
			continue;
		struct plan *old = modules_avoid_return_probes(resources->context.modules, module);

		log_debug("%s may switch stacks in a signal handler, so %s gets no return probes",
			  hazard->code.name, module->code.name);
		governor_replace_plan(resources->governor, old, module->plan);
		plan_unref(old);
	}
}

void probing_update(struct watched *process)
{
	const struct resources *resources = process->resources;
	const struct image *image = process->image;
	g_autoptr(GPtrArray) modules = modules_of(image);

	if (resources_has(resources, LAYER_HEAP))
		avoid_return_probes(resources, modules);
	for (u32 i = 0; i < modules->len; i++)
		add_module(process, modules->pdata[i]);
	process->space.code_mapped_ns = 0;
	if (process->tracker->sources[SOURCE_DRIVER].planned)
		watched_gpu(process);
	if (resources->holders && image->python_symbols && !process->holders_told) {
		holders_add_process(resources->holders, process->pid, image->python,
				    image->python_bias, image->own);
		process->holders_told = true;
	}
}

void probing_refresh(struct watched *process)
{
	if (!image_refresh(process->image))
		probing_update(process);
}

void probing_follow_thread(const struct watched *process, pid_t thread)
{
	/*
	 * An exiting process loses its threads one by one, which is no reason to reattach probes.
	 */
	if (process->governed && thread == process->status.live_thread)
		governor_set_thread(process->resources->governor, process->governed, thread);
}
