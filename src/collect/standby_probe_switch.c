/*
 * Detaches a process's probes for standby, reattaches them on waking, and writes the standby note.
 */
#include "collect/standby_probe_switch.h"

#include "base/log.h"
#include "collect/probe_selection.h"

#define MAX_NAMED_JOBS 8

static void put_on_standby(struct watched *process)
{
	log_debug("the memory of process %d is not growing, so its probes are taken off",
		  process->pid);
	process->on_standby = process->scan.was_on_standby = true;
	proc_sizes_open(&process->sizes, process->pid);
	if (process->governed)
		governor_set_resting(process->resources->governor, process->governed, true);
}

static void wake(struct dispatch *dispatch, struct watched *process)
{
	log_debug("process %d gets its probes back", process->pid);
	process->on_standby = process->image->is_light = false;
	proc_sizes_close(&process->sizes);
	/* The unwind tables must be loaded before the probes are attached. */
	probing_refresh(process);
	if (process->governed)
		governor_set_resting(process->resources->governor, process->governed, false);
	process->space.has_gap = process->scan.needs_survey = true;
	dispatch->scans.due_ns = 0;
}

bool standby_steer(struct dispatch *dispatch, const struct snapshot *judged)
{
	bool is_idle = true;

	array_for_each(const struct process, seen, judged->processes) {
		struct watched *process = members_find(&dispatch->members, seen->pid);

		if (!process || process->tracker->serial != seen->serial)
			continue;
		if (process->on_standby && seen->needs_probes)
			wake(dispatch, process);
		else if (!process->on_standby && !seen->needs_probes)
			put_on_standby(process);
		is_idle &= process->on_standby;
	}
	return is_idle;
}

void standby_note(struct snapshot *snapshot)
{
	g_autoptr(GString) awake = g_string_new(NULL);
	u32 resting_count = 0, awake_count = 0;

	array_for_each(const struct process, process, snapshot->processes) {
		resting_count += process->on_standby;
		if (!process->on_standby && awake_count++ < MAX_NAMED_JOBS)
			g_string_append_printf(awake, "%s%s (pid %d)", awake->len ? ", " : "",
					       process_name(process), process->pid);
	}
	if (awake_count > MAX_NAMED_JOBS)
		g_string_append_printf(awake, " and %u more", awake_count - MAX_NAMED_JOBS);
	if (resting_count)
		snapshot_note(snapshot,
			      "%s%s on standby: only counters are read, so stacks are from before "
			      "standby, and growth since then is unexplained",
			      awake_count ? "all processes but " : "every process is",
			      awake_count ? g_string_append(awake, " are")->str : "");
}
