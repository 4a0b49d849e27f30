/* Attaches to the target, and brings the books up to date before each sample. */
#include "collect/collector.h"

#include <math.h>

#include "base/clock.h"
#include "books/recent_blocks.h"
#include "books/report.h"
#include "collect/devices.h"
#include "collect/gpu_tenants.h"
#include "collect/notes.h"
#include "collect/probe_loading.h"
#include "collect/process_names.h"
#include "collect/recovery.h"
#include "collect/roll_call.h"
#include "collect/standby.h"

#define OWN_CPU_NS (5.0 * NS_PER_S)

struct collector {
	struct equipment equipment;
	struct intake intake;
	struct recovery recovery;
	struct roll_call roll_call;
	struct process_names *names;
	struct gpu_tenants *tenants;
	u64 sampled_ns, sampled_cpu_ns;    /* the time and our CPU time at the last sample */
	double cpu_sum_ns, cpu_weight_ns;  /* those two since attach, fading with age */
	u64 suspended_at_ns, suspended_ns; /* when we last were, and for how long in all */
};

static void attach(const struct equipment *equipment, struct intake *intake)
{
	const struct target_options *target = &equipment->options.target;

	/* With no probes there is nothing to prepare, and a roll call finds the command. */
	bool expects_command = target->kind == TARGET_COMMAND && equipment_has_probes(equipment);

	if (expects_command) {
		members_await_exec(&intake->members, target->pid);
	} else if (target->kind != TARGET_COMMAND) {
		/* The second pass finds the children of those that were not yet watched. */
		recovery_find_members(intake);
		recovery_find_members(intake);
	}
	for_each_watched(process, intake->members.all)
		if (process->governed)
			governor_settle(equipment->governor, process->governed);
	intake_poll(intake);
	if (expects_command)
		governor_expect_command(equipment->governor);
	books_apply(equipment->books, &(struct fact){FACT_ATTACHED, .time_ns = monotonic_ns()});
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
	struct intake *intake = &collector->intake;

	collector->equipment = (struct equipment){.selector = selector, .holders = holders};
	members_open(&intake->members, &collector->equipment);
	scans_open(&intake->scans, &intake->members);
	sightings_open(&intake->sightings);
	collector->names = process_names_open(is_python_child, &intake->members);
	collector->tenants = gpu_tenants_open();
	int error = equipment_open(&collector->equipment, options, catalog);

	if (error) {
		collector_close(collector);
		return error;
	}
	attach(&collector->equipment, intake);
	collector->sampled_ns = monotonic_ns();
	collector->sampled_cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	*out = collector;
	return 0;
}

void collector_close(struct collector *collector)
{
	if (!collector)
		return;
	members_close(&collector->intake.members);
	kill_counts_clear(&collector->roll_call.kills);
	process_names_close(collector->names);
	gpu_tenants_close(collector->tenants);
	scans_close(&collector->intake.scans);
	sightings_close(&collector->intake.sightings);
	equipment_close(&collector->equipment);
	g_free(collector);
}

int collector_fd(const struct collector *collector)
{
	return collector->equipment.drain ? drain_fd(collector->equipment.drain) : -1;
}

void collector_poll(struct collector *collector)
{
	if (!equipment_has_probes(&collector->equipment))
		roll_call_take(&collector->roll_call, &collector->intake.members, false);
	intake_poll(&collector->intake);
}

void collector_suspend(struct collector *collector)
{
	if (!equipment_has_probes(&collector->equipment))
		return;
	collector->suspended_at_ns = monotonic_ns();
	kernel_allow_sightings(collector->equipment.context.kernel, 0);
	governor_suspend(collector->equipment.governor);
}

void collector_resume(struct collector *collector)
{
	if (!equipment_has_probes(&collector->equipment))
		return;
	collector->suspended_ns += monotonic_ns() - collector->suspended_at_ns;
	governor_resume(collector->equipment.governor);
}

void collector_trim(struct collector *collector)
{
	modules_trim(collector->equipment.context.modules);
}

bool collector_unload_probes(struct collector *collector)
{
	if (!equipment_has_probes(&collector->equipment))
		return false;
	kill_counts_clear(&collector->roll_call.kills);
	kill_counts_update(&collector->roll_call.kills, &collector->intake.members, monotonic_ns());
	probes_unload(&collector->intake, &collector->equipment);
	collector->recovery = (struct recovery){0};
	return true;
}

void collector_reload_probes(struct collector *collector)
{
	if (collector->equipment.probes_await_memory)
		probes_reload(&collector->intake, &collector->equipment);
}

bool collector_is_done(struct collector *collector)
{
	return members_are_done(&collector->intake.members);
}

bool collector_owes_stop(const struct collector *collector)
{
	return equipment_has_probes(&collector->equipment) &&
	       kernel_owes_stop(collector->equipment.context.kernel);
}

int collector_check(struct collector *collector)
{
	const struct target_options *target = &collector->equipment.options.target;
	int error = 0;

	for (u32 i = 0; !error && target_pid_at(target, i); i++)
		error = notes_check_pid(&collector->intake.members, target_pid_at(target, i));
	return error;
}

static void catch_up(struct collector *collector, bool is_last)
{
	struct intake *intake = &collector->intake;

	intake_poll(intake);
	u64 now_ns = monotonic_ns();

	if (equipment_has_probes(&collector->equipment))
		recovery_run(&collector->recovery, intake, now_ns, is_last);
	else
		roll_call_take(&collector->roll_call, &intake->members, is_last);
	members_admit_waiting(&intake->members, now_ns, is_last);
	members_update(&intake->members, now_ns);
	scans_update(&intake->scans, now_ns, is_last);
	/* A scan takes a while, and what was sent meanwhile is no newer than what it saw. */
	intake_poll(intake);
	modules_tidy(collector->equipment.context.modules, now_ns);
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

	for_each_watched(process, collector->intake.members.all) {
		const struct gpu_use *use = process->gpu && !process->books->exited_ns
						    ? gpu_next_use(&process->gpu->devices, NULL)
						    : NULL;

		if (use)
			g_hash_table_insert(own_pids, GINT_TO_POINTER(use->pid),
					    GINT_TO_POINTER(process->pid));
	}
	gpu_tenants_describe(collector->tenants,
			     gpu_monitor_latest(collector->equipment.gpus->monitor), own_pids,
			     snapshot);
}

/* Adds what the books do not keep: how well we see, and the cgroups and the machine. */
static void describe_means(const struct collector *collector, enum segment_listing segments,
			   struct snapshot *snapshot)
{
	const struct members *members = &collector->intake.members;
	u32 next = 0;

	snapshot->unix_time_ms = g_get_real_time() / 1000;
	snapshot->no_probes = !equipment_has_probes(&collector->equipment);
	snapshot->accuracy.neighbour_overhead_pct =
		equipment_costs(&collector->equipment).neighbour_pct;
	snapshot->accuracy.stacks = members->past_unwinds;
	snapshot->accuracy.truncated_stacks = members->past_truncated_unwinds;
	for_each_watched(process, members->all) {
		snapshot->accuracy.stacks += process->state->unwinds;
		snapshot->accuracy.truncated_stacks += process->state->truncated_unwinds;
		/* The snapshot has some of them, in the same order. */
		if (next == snapshot->processes->len ||
		    g_array_index(snapshot->processes, struct process, next).serial !=
			    process->books->serial)
			continue;
		next++;
		if (process->gpu)
			devices_describe(process, segments, snapshot);
		notes_describe_process(process, snapshot);
	}
	cgroups_describe(collector->equipment.cgroups, snapshot);
	process_names_describe(collector->names, snapshot);
	describe_tenants(collector, snapshot);
	sightings_describe(&collector->intake.sightings, snapshot);
	standby_note(snapshot);
	notes_describe(&collector->intake, collector->suspended_ns, snapshot);
}

struct snapshot *collector_sample(struct collector *collector, const struct sample_options *options)
{
	struct books *books = collector->equipment.books;

	catch_up(collector, options->is_last);
	struct books_query query = {monotonic_ns(), options->older_ns, options->with_blocks,
				    options->is_last};
	bool shows_exited = !books_live_count(books);

	for_each_watched(process, collector->intake.members.all) {
		if (process->books->exited_ns && !shows_exited)
			continue;
		watched_tell_status(process);
		if (process->gpu)
			devices_read(process);
		watched_name_traces(process);
	}
	struct snapshot *snapshot = books_snapshot(books, &query);

	books_apply(books, &(struct fact){FACT_SAMPLED, .time_ns = query.now_ns});
	describe_means(collector, options->segments, snapshot);
	gpu_monitor_close_if_unused(collector->equipment.gpus->monitor);
	snapshot->accuracy.own_cpu_pct = measure_own_cpu_pct(collector);
	return snapshot;
}

bool collector_follow_up(struct collector *collector, const struct snapshot *judged)
{
	if (equipment_has_probes(&collector->equipment))
		sightings_steer(&collector->intake.sightings, collector->equipment.context.kernel,
				judged->wants_sightings);
	return collector->equipment.options.stands_by && standby_steer(&collector->intake, judged);
}

s32 collector_device_at(void *collector, pid_t pid, s32 ordinal)
{
	for_each_watched(process, ((struct collector *)collector)->intake.members.all)
		if (process->pid == pid && process->gpu)
			return gpu_devices_number(&process->gpu->devices, ordinal);
	return UNKNOWN;
}

GArray *collector_recent_blocks(void *collector, pid_t pid, double age_s)
{
	const struct watched *process =
		members_find(&((struct collector *)collector)->intake.members, pid);
	u64 now_ns = monotonic_ns(), since_ns = now_ns - MIN((u64)(age_s * NS_PER_S), now_ns);

	return process ? recent_blocks_list(process->books, since_ns)
		       : array_new(struct probed_block);
}

bool collector_block_is_live(void *collector, pid_t pid, const struct probed_block *block)
{
	const struct watched *process =
		members_find(&((struct collector *)collector)->intake.members, pid);

	return process && recent_block_is_live(process->books, block);
}
