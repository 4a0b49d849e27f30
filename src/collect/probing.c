/* Which probes a process gets, going by the code that it has mapped. */
#include "base/log.h"
#include "collect/foreseen.h"
#include "collect/watched.h"

static bool wants_source(const struct tracker *tracker, const struct plan *plan, enum source source)
{
	if (source == SOURCE_DRIVER)
		return tracker_has(tracker, LAYER_GPU) || tracker_has(tracker, LAYER_PINNED) ||
		       (tracker_has(tracker, LAYER_TENSOR) && !plan->is_driver);
	return tracker_has(tracker, source == SOURCE_HEAP ? LAYER_HEAP : LAYER_TENSOR);
}

static void add_module(struct tracker *tracker, struct tracked *process,
		       const struct module *module)
{
	struct plan *plan = module->plan;

	for (int source = 0; plan && source < UPROBE_SOURCE_COUNT; source++) {
		struct source_status *status = &process->sources[source];

		if (!plan->probes[source]->len || !wants_source(tracker, plan, source))
			continue;
		if (!status->planned)
			status->mapped_ns = process->space.code_mapped_ns;
		status->planned = true;
		governor_add_plan(tracker->governor, process->governed, plan, source);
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
static void avoid_return_probes(struct tracker *tracker, const GPtrArray *modules)
{
	const struct module *hazard = NULL;

	for (u32 i = 0; i < modules->len && !hazard; i++)
		if (((const struct module *)modules->pdata[i])->switches_stacks)
			hazard = modules->pdata[i];
	for (u32 i = 0; hazard && i < modules->len; i++) {
		struct module *module = modules->pdata[i];

		if (!module->has_return_probes || !module->plan || !module->plan->allocator)
			continue;
		struct plan *old = modules_avoid_return_probes(tracker->context.modules, module);

		log_debug("%s may switch stacks in a signal handler, so %s gets no return probes",
			  hazard->code.name, module->code.name);
		governor_replace_plan(tracker->governor, old, module->plan);
		plan_unref(old);
	}
}

void probing_update(struct tracker *tracker, struct tracked *process)
{
	const struct image *image = process->image;
	g_autoptr(GPtrArray) modules = modules_of(image);

	if (tracker_has(tracker, LAYER_HEAP))
		avoid_return_probes(tracker, modules);
	for (u32 i = 0; i < modules->len; i++)
		add_module(tracker, process, modules->pdata[i]);
	process->space.code_mapped_ns = 0;
	if (process->sources[SOURCE_DRIVER].planned)
		blocks_gpu(tracker, process);
	if (tracker->holders && image->python_symbols && !process->holders_told) {
		holders_add_process(tracker->holders, process->pid, image->python,
				    image->python_bias);
		process->holders_told = true;
	}
}

void probing_follow_thread(struct tracker *tracker, struct tracked *process, pid_t thread)
{
	/* While a process exits, its threads go one by one. That is no reason to start afresh. */
	if (thread == process->status.live_thread)
		governor_set_thread(tracker->governor, process->governed, thread);
}
