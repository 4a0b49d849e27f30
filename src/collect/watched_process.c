/* Opens and closes one watched process, and reports its status to the tracker. */
#include "collect/watched_process.h"

#include "base/clock.h"
#include "base/memory_quota.h"
#include "runtime/cpython/lookup_by_name.h"
#include "runtime/cpython/roots.h"

#define MAX_MODULE_GLOBALS 256

static struct tree_budget *open_tree(const struct resources *resources)
{
	struct tree_budget *tree = g_rc_box_new(struct tree_budget);

	tree_budget_start(tree, &resources->options.limit, monotonic_ns());
	return tree;
}

struct watched *watched_open(const struct resources *resources, pid_t pid, u32 serial,
			     const struct lineage *lineage)
{
	struct process_state *state = kernel_new_state(resources->context.kernel);
	const struct watched *parent = lineage->parent;

	if (!state)
		return NULL;
	struct watched *process = g_new0(struct watched, 1);

	tracker_apply(resources->tracker,
		      &(struct fact){FACT_ARRIVED, serial,
				     .arrival = {pid, parent ? parent->tracker->serial : 0}});
	process->resources = resources;
	process->tracker = tracker_process(resources->tracker, serial);
	process->pid = pid;
	process->state = state;
	process->age_when_seen_s = parent ? 0 : proc_age_s(pid);
	process->space.has_gap = lineage->has_waited || (parent && parent->space.has_gap);
	process->space.read_ns = parent ? parent->space.read_ns : 0;
	process->scan.needs_survey = lineage->has_waited;
	process->tree = lineage->tree ? g_rc_box_acquire(lineage->tree) : open_tree(resources);
	/* A child of a process that is not on standby gets probes, as it may cause the growth. */
	process->on_standby = resources->options.stands_by && !lineage->is_command &&
			      (!parent || parent->on_standby);
	process->sizes.fd = -1;
	if (process->on_standby)
		proc_sizes_open(&process->sizes, pid);
	process->access = resources_has_probes(resources) ? ACCESS_MEMORY : access_to(pid);
	if (!resources_has_probes(resources))
		proc_read_identity(pid, &process->identity);
	else
		process->governed = governor_add(
			resources->governor, pid, state,
			&(struct admission){parent ? parent->governed : NULL, lineage->is_command,
					    process->on_standby,
					    lineage->has_waited ? process->tree->began_ns : 0});
	process->image = image_open(&resources->context, pid, state, parent ? parent->image : NULL,
				    process->on_standby);
	process->cgroup = cgroups_path_of(resources->cgroups, pid);
	if (proc_read_status(pid, &process->status) && parent)
		process->status = parent->status;
	else if (process->status.live_thread && process->governed)
		governor_set_thread(resources->governor, process->governed,
				    process->status.live_thread);
	watched_tell_status(process);
	return process;
}

void watched_stop(struct watched *process, u64 now_ns)
{
	watched_tell_status(process);
	if (process->governed)
		governor_remove(process->resources->governor, g_steal_pointer(&process->governed));
	if (process->holders_told)
		holders_remove_process(process->resources->holders, process->pid);
	watched_tell(process, (struct fact){FACT_EXITED, .time_ns = now_ns});
}

void watched_close(struct watched *process)
{
	g_clear_pointer(&process->scan.trimmable, g_array_unref);
	g_clear_pointer(&process->scan.untrimmable, g_array_unref);
	gpu_watch_close(process->gpu);
	table_clear(&process->module_names);
	watched_tell(process, (struct fact){.kind = FACT_REMOVED});
	image_close(process->image);
	proc_sizes_close(&process->sizes);
	g_rc_box_release(process->tree);
	kernel_free_state(process->resources->context.kernel, process->state);
	g_free(process->cgroup);
	g_free(process);
}

u64 watched_cost_ns(const struct watched *process)
{
	u64 cost_ns = 0;

	for (int source = 0; source < SOURCE_COUNT; source++)
		cost_ns += process->state->sources[source].trap_ns +
			   process->state->sources[source].work_ns;
	return cost_ns;
}

/*
 * Returns the process's slowdown in percent. Deferred children have no measured cost, but the
 * machine-wide hooks slow them as much as any unwatched process, so that is added.
 */
static double overhead_pct_of(const struct watched *process)
{
	struct governor *governor = process->resources->governor;

	if (!process->governed)
		return process->tracker->status.overhead_pct;
	return governor_overhead_pct(governor, process->governed) +
	       tree_budget_overhead_pct(process->tree, monotonic_ns()) +
	       (process->state->children_wait ? governor_shared_costs(governor).neighbour_pct : 0);
}

static bool open_python(const struct watched *process, struct python_heap *heap)
{
	const struct image *image = process->image;

	if (!image->python || !image->python->supported)
		return false;
	*heap = python_heap_open(&image->python->layout,
				 image->python->runtime_address + image->python_bias, image->memory,
				 image->memory);
	return true;
}

/* Counts the imported Python modules. A rising count shows that the process is still importing. */
static u32 count_modules(const struct watched *process)
{
	struct python_heap heap;

	if (!open_python(process, &heap))
		return 0;
	u32 count = python_module_count(&heap);

	python_heap_close(&heap);
	return count;
}

bool watched_is_python_child(const struct watched *process)
{
	struct python_object parent;
	struct python_heap heap;

	if (!open_python(process, &heap))
		return false;
	u64 address =
		python_find_global(&heap, python_find_module(&heap, "multiprocessing.process"),
				   "_parent_process", MAX_MODULE_GLOBALS);
	bool has_parent = python_heap_object(&heap, address, &parent) &&
			  g_str_has_suffix(parent.type->name, "_ParentProcess");

	python_heap_close(&heap);
	return has_parent;
}

void watched_tell_status(const struct watched *process)
{
	const struct module *allocator = image_allocator(process->image);
	const struct cpython *python = process->image->python;
	struct status_fact status = {
		.comm = process->status.comm,
		.cgroup = process->cgroup,
		.allocator = allocator ? allocator->plan->allocator : NULL,
		.python = python ? python->version : NULL,
		.parent_pid = process->status.parent_pid,
		.threads = process->status.threads,
		.age_when_seen_s = process->age_when_seen_s,
		.rss_bytes = process->status.rss_bytes,
		.private_rss_bytes = process->status.private_rss_bytes,
		.committed_bytes = process->status.committed_bytes,
		.code_bytes =
			resources_has_probes(process->resources) ? 0 : process->status.code_bytes,
		.module_count = count_modules(process),
		.on_standby = process->on_standby,
		.overhead_pct = overhead_pct_of(process),
		.has_device_tensors = process->state->sources[SOURCE_DEVICE_TENSORS].trap_ns,
	};

	if (process->scan.scanned_ns && (process->on_standby || process->scan.was_on_standby))
		status.unscanned_bytes =
			process->status.private_rss_bytes - process->scan.private_rss_bytes;
	for (int source = 0; source < SOURCE_COUNT; source++)
		if (process->state->sources[source].interval_shift)
			status.sampled_sources |= 1U << source;
	watched_tell(process, (struct fact){FACT_STATUS, .status = &status});
}

void watched_name_traces(const struct watched *process)
{
	g_autoptr(GPtrArray) unnamed = g_ptr_array_new();

	allocations_list_unnamed(process->tracker->allocations, unnamed);
	pointers_for_each(struct trace, trace, unnamed)
		trace_stack(trace);
}

void watched_tell_kill(struct watched *process, u64 time_ns)
{
	bool shares_limit = cgroups_limit_is_ours(process->resources->cgroups, process->cgroup);
	struct quota ours = quota_read(true);

	process->oom_killed = true;
	watched_name_traces(process);
	watched_tell(
		process,
		(struct fact){FACT_OOM_KILL, .time_ns = time_ns,
			      .own_bytes = shares_limit ? ours.own_bytes + ours.closed_bytes : 0});
}

struct gpu_watch *watched_gpu(struct watched *process)
{
	if (!process->gpu)
		process->gpu = gpu_watch_open(process->resources->gpus, process->resources->tracker,
					      process->tracker);
	return process->gpu;
}

bool watched_heap_is_opaque(const struct watched *process)
{
	const struct module *module = image_allocator(process->image);

	return module && !g_str_equal(module->plan->allocator, "glibc");
}
