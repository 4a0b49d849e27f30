/* Attaches to the target, and brings the tracker up to date before each sample. */
#include "collect/collector.h"

#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "collect/devices.h"
#include "collect/gpu_tenants.h"
#include "collect/lost_events.h"
#include "collect/measurement_caveats.h"
#include "collect/probe_loading.h"
#include "collect/process_names.h"
#include "collect/process_poll.h"
#include "collect/standby_probe_switch.h"
#include "target/descriptors.h"
#include "tracker/make_snapshot.h"
#include "tracker/recent_blocks.h"

#define OWN_CPU_NS (5.0 * NS_PER_S)

struct collector {
	struct resources resources;
	struct dispatch dispatch;
	struct recovery recovery;
	struct process_poll process_poll;
	struct process_names *names;
	struct gpu_tenants *tenants;
	struct descriptors descriptors;
	u64 sampled_ns, sampled_cpu_ns;    /* the time and our CPU time at the last sample */
	double cpu_sum_ns, cpu_weight_ns;  /* sums of CPU and wall time, with exponential decay */
	u64 suspended_at_ns, suspended_ns; /* start of the last suspension; total time suspended */
};

static void attach(const struct resources *resources, struct dispatch *dispatch)
{
	const struct target_options *target = &resources->options.target;

	/* Without probes there is nothing to prepare, and the process poll finds the command. */
	bool expects_command = target->kind == TARGET_COMMAND && resources_has_probes(resources);

	if (expects_command) {
		members_await_exec(&dispatch->members, target->pid);
	} else if (target->kind != TARGET_COMMAND) {
		/* The second pass finds the children of those that were not yet watched. */
		recovery_find_members(dispatch);
		recovery_find_members(dispatch);
	}
	for_each_watched(process, dispatch->members.all)
		if (process->governed)
			governor_settle(resources->governor, process->governed);
	dispatch_events(dispatch);
	if (expects_command)
		governor_expect_command(resources->governor);
	tracker_apply(resources->tracker, &(struct fact){FACT_ATTACHED, .time_ns = monotonic_ns()});
}

static bool is_python_child(void *members, pid_t pid)
{
	const struct watched *process = members_find(members, pid);

	return process && watched_is_python_child(process);
}

int collector_open(const struct collector_options *options, struct selector *selector,
		   struct catalog *catalog, struct holders *holders, struct collector **out)
{
	struct collector *collector = g_new0(struct collector, 1);
	struct dispatch *dispatch = &collector->dispatch;

	collector->resources = (struct resources){.selector = selector, .holders = holders};
	members_open(&dispatch->members, &collector->resources);
	scans_open(&dispatch->scans, &dispatch->members);
	sightings_open(&dispatch->sightings);
	collector->names = process_names_open(is_python_child, &dispatch->members);
	collector->tenants = gpu_tenants_open();
	descriptors_open(&collector->descriptors);
	int error = resources_open(&collector->resources, options, catalog);

	if (error) {
		collector_close(collector);
		return error;
	}
	kernel_layer_open(&dispatch->kernel_layer, &dispatch->members);
	attach(&collector->resources, dispatch);
	collector->sampled_ns = monotonic_ns();
	collector->sampled_cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	*out = collector;
	return 0;
}

void collector_close(struct collector *collector)
{
	if (!collector)
		return;
	kernel_layer_stop(&collector->dispatch.kernel_layer);
	descriptors_close(&collector->descriptors);
	members_close(&collector->dispatch.members);
	kill_counts_clear(&collector->process_poll.kills);
	process_names_close(collector->names);
	gpu_tenants_close(collector->tenants);
	scans_close(&collector->dispatch.scans);
	sightings_close(&collector->dispatch.sightings);
	resources_close(&collector->resources);
	g_free(collector);
}

int collector_fd(const struct collector *collector)
{
	return collector->resources.ring_reader ? ring_reader_fd(collector->resources.ring_reader)
						: -1;
}

void collector_poll(struct collector *collector)
{
	if (!resources_has_probes(&collector->resources))
		process_poll_run(&collector->process_poll, &collector->dispatch.members, false);
	dispatch_events(&collector->dispatch);
}

void collector_suspend(struct collector *collector)
{
	if (!resources_has_probes(&collector->resources))
		return;
	collector->suspended_at_ns = monotonic_ns();
	kernel_allow_sightings(collector->resources.context.kernel, 0);
	kernel_layer_stop(&collector->dispatch.kernel_layer);
	governor_suspend(collector->resources.governor);
}

void collector_resume(struct collector *collector)
{
	if (!resources_has_probes(&collector->resources))
		return;
	collector->suspended_ns += monotonic_ns() - collector->suspended_at_ns;
	governor_resume(collector->resources.governor);
}

void collector_trim(struct collector *collector)
{
	modules_trim(collector->resources.context.modules);
}

bool collector_unload_probes(struct collector *collector)
{
	if (!resources_has_probes(&collector->resources))
		return false;
	kill_counts_clear(&collector->process_poll.kills);
	kill_counts_update(&collector->process_poll.kills, &collector->dispatch.members,
			   monotonic_ns());
	probes_unload(&collector->dispatch, &collector->resources);
	collector->recovery = (struct recovery){0};
	return true;
}

void collector_reload_probes(struct collector *collector)
{
	if (collector->resources.probes_await_memory)
		probes_reload(&collector->dispatch, &collector->resources);
}

bool collector_is_done(struct collector *collector)
{
	return members_are_done(&collector->dispatch.members);
}

bool collector_owes_stop(const struct collector *collector)
{
	return resources_has_probes(&collector->resources) &&
	       kernel_owes_stop(collector->resources.context.kernel);
}

int collector_check(struct collector *collector)
{
	const struct target_options *target = &collector->resources.options.target;
	int error = 0;

	if (collector->resources.options.layers == LAYER_BIT(LAYER_KERNEL) &&
	    collector->dispatch.kernel_layer.problem)
		return log_error(-EOPNOTSUPP, "the kernel layer cannot be used: %s",
				 collector->dispatch.kernel_layer.problem);
	for (u32 i = 0; !error && target_pid_at(target, i); i++)
		error = notes_check_pid(&collector->dispatch.members, target_pid_at(target, i));
	return error;
}

static void catch_up(struct collector *collector, bool is_last)
{
	struct dispatch *dispatch = &collector->dispatch;

	dispatch_events(dispatch);
	u64 now_ns = monotonic_ns();

	if (resources_has_probes(&collector->resources))
		recovery_run(&collector->recovery, dispatch, now_ns, is_last);
	else
		process_poll_run(&collector->process_poll, &dispatch->members, is_last);
	members_admit_waiting(&dispatch->members, now_ns, is_last);
	members_update(&dispatch->members, now_ns);
	scans_update(&dispatch->scans, now_ns, is_last);
	/*
	 * Handle the events that arrived during the page scan, which may already show their effect.
	 */
	dispatch_events(dispatch);
	modules_unload_idle(collector->resources.context.modules, now_ns);
}

static double measure_own_cpu_pct(struct collector *collector)
{
	u64 now_ns = monotonic_ns(), cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	double elapsed_ns = (double)(now_ns - collector->sampled_ns);
	double kept = exp(-elapsed_ns / OWN_CPU_NS);

	collector->cpu_sum_ns =
		collector->cpu_sum_ns * kept + (double)(cpu_ns - collector->sampled_cpu_ns);
	collector->cpu_weight_ns = collector->cpu_weight_ns * kept + elapsed_ns;
	collector->sampled_ns = now_ns;
	collector->sampled_cpu_ns = cpu_ns;
	return 100 * collector->cpu_sum_ns / MAX(collector->cpu_weight_ns, 1);
}

static void describe_tenants(const struct collector *collector, struct snapshot *snapshot)
{
	g_autoptr(GHashTable) own_pids = g_hash_table_new(NULL, NULL);

	for_each_watched(process, collector->dispatch.members.all) {
		const struct gpu_use *use = process->gpu && !process->tracker->exited_ns
						    ? gpu_next_use(&process->gpu->devices, NULL)
						    : NULL;

		if (use)
			g_hash_table_insert(own_pids, GINT_TO_POINTER(use->pid),
					    GINT_TO_POINTER(process->pid));
	}
	gpu_tenants_describe(collector->tenants,
			     gpu_monitor_latest(collector->resources.gpus->monitor), own_pids,
			     snapshot);
}

/*
 * Adds what the tracker does not keep: the accuracy of the measurement, notes, and the state of the
 * cgroups and the machine.
 */
static void describe_means(const struct collector *collector, enum segment_listing segments,
			   struct snapshot *snapshot)
{
	const struct members *members = &collector->dispatch.members;
	u32 next = 0;

	snapshot->unix_time_ms = g_get_real_time() / 1000;
	snapshot->no_probes = !resources_has_probes(&collector->resources);
	snapshot->accuracy.neighbour_overhead_pct =
		resources_costs(&collector->resources).neighbour_pct;
	snapshot->accuracy.stacks = members->past_unwinds;
	snapshot->accuracy.truncated_stacks = members->past_truncated_unwinds;
	for_each_watched(process, members->all) {
		snapshot->accuracy.stacks += process->state->unwinds;
		snapshot->accuracy.truncated_stacks += process->state->truncated_unwinds;
		/* The snapshot lists a subset of the watched processes, in the same order. */
		if (next == snapshot->processes->len ||
		    g_array_index(snapshot->processes, struct process, next).serial !=
			    process->tracker->serial)
			continue;
		next++;
		if (process->gpu)
			devices_describe(process, segments, snapshot);
		notes_describe_process(process, snapshot);
	}
	cgroups_describe(collector->resources.cgroups, snapshot);
	process_names_describe(collector->names, snapshot);
	describe_tenants(collector, snapshot);
	sightings_describe(&collector->dispatch.sightings, snapshot);
	standby_note(snapshot);
	notes_describe(&collector->dispatch, collector->suspended_ns, snapshot);
}

struct snapshot *collector_sample(struct collector *collector, const struct sample_options *options)
{
	struct tracker *tracker = collector->resources.tracker;
	struct kernel_layer *kernel_layer = &collector->dispatch.kernel_layer;
	g_autoptr(GArray) kernel_blocks = kernel_layer_blocks(kernel_layer);

	catch_up(collector, options->is_last);
	struct tracker_query query = {monotonic_ns(), options->older_ns, options->with_blocks,
				      options->is_last};
	bool shows_exited = !tracker_live_count(tracker);

	for_each_watched(process, collector->dispatch.members.all) {
		if (process->tracker->exited_ns && !shows_exited)
			continue;
		watched_tell_status(process);
		if (process->gpu)
			devices_read(process);
		watched_name_traces(process);
	}
	struct snapshot *snapshot = tracker_snapshot(tracker, &query);

	tracker_apply(tracker, &(struct fact){FACT_SAMPLED, .time_ns = query.now_ns});
	describe_means(collector, options->segments, snapshot);
	kernel_layer_describe(kernel_layer, kernel_blocks, options->older_ns, snapshot);
	descriptors_describe(&collector->descriptors, kernel_layer->memory, snapshot);
	gpu_monitor_close_if_unused(collector->resources.gpus->monitor);
	snapshot->accuracy.own_cpu_pct = measure_own_cpu_pct(collector);
	return snapshot;
}

bool collector_follow_up(struct collector *collector, const struct snapshot *judged)
{
	if (resources_has_probes(&collector->resources))
		sightings_steer(&collector->dispatch.sightings, collector->resources.context.kernel,
				judged->wants_sightings);
	kernel_layer_steer(&collector->dispatch.kernel_layer, judged->wants_kernel_layer);
	return collector->resources.options.stands_by &&
	       standby_steer(&collector->dispatch, judged) &&
	       !collector->dispatch.kernel_layer.memory;
}

s32 collector_device_at(void *collector, pid_t pid, s32 ordinal)
{
	for_each_watched(process, ((struct collector *)collector)->dispatch.members.all)
		if (process->pid == pid && process->gpu)
			return gpu_devices_number(&process->gpu->devices, ordinal);
	return UNKNOWN;
}

GArray *collector_recent_blocks(void *collector, pid_t pid, double age_s)
{
	const struct watched *process =
		members_find(&((struct collector *)collector)->dispatch.members, pid);
	u64 now_ns = monotonic_ns(), since_ns = now_ns - MIN((u64)(age_s * NS_PER_S), now_ns);

	return process ? recent_blocks_list(process->tracker, since_ns)
		       : array_new(struct probed_block);
}

bool collector_block_is_live(void *collector, pid_t pid, const struct probed_block *block)
{
	const struct watched *process =
		members_find(&((struct collector *)collector)->dispatch.members, pid);

	return process && recent_block_is_live(process->tracker, block);
}
