/* Hands the governor a plan for each binary that has something to probe. */
#include "collect/probing.h"

#include "base/log.h"
#include "collect/foreseen.h"

static bool wants_source(const struct equipment *equipment, const struct plan *plan,
			 enum source source)
{
	if (source == SOURCE_DRIVER)
		return equipment_has(equipment, LAYER_GPU) ||
		       equipment_has(equipment, LAYER_PINNED) ||
		       (equipment_has(equipment, LAYER_TENSOR) && !plan->is_driver);
	return equipment_has(equipment, source == SOURCE_HEAP ? LAYER_HEAP : LAYER_TENSOR);
}

static void add_module(struct watched *process, const struct module *module)
{
	const struct equipment *equipment = process->equipment;
	struct plan *plan = module->plan;

	if (!equipment_has_probes(equipment)) {
		if (plan && plan->probes[SOURCE_DRIVER]->len)
			watched_gpu(process);
		return;
	}
	for (int source = 0; plan && source < UPROBE_SOURCE_COUNT; source++) {
		if (!plan->probes[source]->len || !wants_source(equipment, plan, source))
			continue;
		watched_tell(process, (struct fact){FACT_SOURCE_PLANNED,
						    .time_ns = process->space.code_mapped_ns,
						    .source.source = source});
		governor_add_plan(equipment->governor, process->governed, plan, source);
	}
}

static GPtrArray *modules_of(const struct image *image)
{
	GPtrArray *modules = g_ptr_array_new();

	if (image->foreseen)
		g_ptr_array_extend(modules, image->foreseen->modules, NULL, NULL);
	array_for_each(const struct mapped_code, mapped, image->code)
		if (mapped->module)
			g_ptr_array_add(modules, mapped->module);
	return modules;
}

/*
 * If a handler on a higher stack enters the allocator while it has interrupted it, a second return
 * probe makes the kernel forget the first, and kill the process for it. The return probe of any
 * process is armed in all that trap on that instruction, so all of them must do without.
 */
static void avoid_return_probes(const struct equipment *equipment, const GPtrArray *modules)
{
	const struct module *hazard = NULL;

	for (u32 i = 0; i < modules->len && !hazard; i++)
		if (((const struct module *)modules->pdata[i])->switches_stacks)
			hazard = modules->pdata[i];
	for (u32 i = 0; hazard && i < modules->len; i++) {
		struct module *module = modules->pdata[i];

		if (!module->has_return_probes || !module->plan || !module->plan->allocator)
			continue;
		struct plan *old = modules_avoid_return_probes(equipment->context.modules, module);

		log_debug("%s may switch stacks in a signal handler, so %s gets no return probes",
			  hazard->code.name, module->code.name);
		governor_replace_plan(equipment->governor, old, module->plan);
		plan_unref(old);
	}
}

void probing_update(struct watched *process)
{
	const struct equipment *equipment = process->equipment;
	const struct image *image = process->image;
	g_autoptr(GPtrArray) modules = modules_of(image);

	if (equipment_has(equipment, LAYER_HEAP))
		avoid_return_probes(equipment, modules);
	for (u32 i = 0; i < modules->len; i++)
		add_module(process, modules->pdata[i]);
	process->space.code_mapped_ns = 0;
	if (process->books->sources[SOURCE_DRIVER].planned)
		watched_gpu(process);
	if (equipment->holders && image->python_symbols &&
	    cpython_layout_has_objects(&image->python->layout) && !process->holders_told) {
		holders_add_process(equipment->holders, process->pid, image->python,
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
	/* While a process exits, its threads go one by one. That is no reason to start afresh. */
	if (process->governed && thread == process->status.live_thread)
		governor_set_thread(process->equipment->governor, process->governed, thread);
}
