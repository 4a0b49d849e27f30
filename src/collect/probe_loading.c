/* Unloads and reloads the probes, switching each process between probes and /proc alone. */
#include "collect/probe_loading.h"

#include "base/clock.h"
#include "base/log.h"
#include "collect/lost_events.h"
#include "collect/preload_unwind_tables.h"
#include "collect/probe_selection.h"
#include "collect/process_poll.h"

static void tell_source(struct watched *process, enum source source, u32 generation, bool windowed)
{
	watched_tell(process, (struct fact){FACT_SOURCE_CHANGED, .time_ns = monotonic_ns(),
					    .source = {source, generation, .windowed = windowed}});
}

/*
 * Stops a process's probes. As on standby, later frees are missed, so its blocks are only known to
 * have lived until this point.
 */
static void stop_sources(struct watched *process)
{
	governor_remove(process->resources->governor, g_steal_pointer(&process->governed));
	for (int source = 0; source < UPROBE_SOURCE_COUNT; source++)
		if (process->tracker->sources[source].planned)
			tell_source(process, source, 0, source != SOURCE_DRIVER);
	tell_source(process, SOURCE_MAPPINGS, 0, true);
	if (process->gpu)
		gpu_watch_forget(process->gpu);
	process->space.has_gap = process->scan.needs_survey = process->image->stale = true;
}

/*
 * Switches a process to a new BPF state. Only the description of its Python interpreter is copied,
 * since the other fields are counters of the previous probes.
 */
static void use_state(struct members *members, struct watched *process, struct process_state *state)
{
	members->past_unwinds += process->state->unwinds;
	members->past_truncated_unwinds += process->state->truncated_unwinds;
	state->python = process->state->python;
	process->state = process->image->state = state;
	stack_ids_retire(&process->image->ids);
}

void probes_unload(struct dispatch *dispatch, struct resources *resources)
{
	struct members *members = &dispatch->members;

	/*
	 * From here on, polling /proc detects an exec, so the events still in the ring need to
	 * cover only earlier execs.
	 */
	for_each_watched(process, members->all)
		proc_read_identity(process->pid, &process->identity);
	dispatch_events(dispatch);
	members_admit_waiting(members, monotonic_ns(), true);
	for_each_watched(process, members->all) {
		if (!process->identity.start_ticks)
			proc_read_identity(process->pid, &process->identity);
		if (process->governed)
			stop_sources(process);
		g_clear_pointer(&process->image->expected, expected_libraries_close);
		use_state(members, process, kernel_new_state(NULL));
	}
	kernel_layer_stop(&dispatch->kernel_layer);
	resources_unload_probes(resources);
	dispatch->block_limit = (struct block_limit){0};
	tracker_set_no_probes(resources->tracker, true);
}

static void start_sources(struct watched *process)
{
	const struct resources *resources = process->resources;
	struct kernel *kernel = resources->context.kernel;

	process->governed = governor_add(resources->governor, process->pid, process->state,
					 &(struct admission){.is_resting = process->on_standby});
	if (process->status.live_thread)
		governor_set_thread(resources->governor, process->governed,
				    process->status.live_thread);
	tell_source(process, SOURCE_MAPPINGS, 1, false);
	process->space.has_gap = process->scan.needs_survey = true;
	/* The unwind tables must be loaded before BPF starts to watch the process. */
	probing_refresh(process);
	kernel_watch(kernel, process->pid, process->state);
}

bool probes_reload(struct dispatch *dispatch, struct resources *resources)
{
	struct members *members = &dispatch->members;
	g_autofree char *problem = NULL;

	if (members->all->len > MAX_PROCESSES || resources_load_probes(resources, &problem)) {
		log_debug("the probes stay unloaded: %s", problem ?: "there is no room for them");
		return false;
	}
	tracker_set_no_probes(resources->tracker, false);
	for_each_watched(process, members->all) {
		struct process_state *old = process->state;

		use_state(members, process, kernel_new_state(resources->context.kernel));
		kernel_free_state(NULL, old);
		if (!process->tracker->exited_ns)
			kernel_expect(resources->context.kernel, process->pid);
	}
	/* BPF reports exits and execs from here on, but missed those during its loading. */
	process_poll_check_members(members);
	for_each_watched(process, members->all)
		if (!process->tracker->exited_ns)
			start_sources(process);
	g_autoptr(GArray) expected = kernel_watched_pids(resources->context.kernel);

	dispatch_events(dispatch);
	array_for_each(const pid_t, pid, expected)
		if (!members_find(members, *pid) &&
		    !deferred_children_find(&members->deferred_children, *pid))
			kernel_unwatch(resources->context.kernel, *pid);
	recovery_find_members(dispatch);
	return true;
}
