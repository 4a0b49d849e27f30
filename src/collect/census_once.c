/* Takes one census of each process in turn, largest first, and adds NVML's GPU figures. */
#include "collect/census_once.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "census/census.h"
#include "census/stalled_threads.h"
#include "collect/cuda/devices.h"
#include "collect/gpu_tenants.h"
#include "collect/process_names.h"
#include "model/censuses.h"
#include "model/field_tables.h"
#include "model/frameworks.h"
#include "target/access.h"
#include "target/cgroups.h"

#define MAX_NODES (16 << 20)
#define MAX_S 60
#define MAX_CENSUSES 64
#define MAX_OWNERS 1000
#define THREADS_S 0.3
#define MAX_ATTEMPTS 4
/* A census is brief only if that leaves under 1/DOUBTFUL_PARTS of the host memory in doubt. */
#define DOUBTFUL_PARTS 10

struct census_round {
	struct snapshot *snapshot;
	struct gpu_monitor *monitor;
	u64 start_ns;
	const GPtrArray *own_names;
	bool may_be_brief;
};

static bool has_gpu_driver(pid_t pid)
{
	g_autofree char *maps = proc_read_file(proc_live_thread(pid), "maps");

	return maps && strstr(maps, "/" GPU_DRIVER_LIBRARY);
}

/* A forked child has a copy of its parent's allocator, but none of the parent's GPU memory. */
static bool owns_gpu_memory(struct gpu_devices *devices)
{
	struct proc_identity identity;

	return has_gpu_driver(devices->pid) && !proc_read_identity(devices->pid, &identity) &&
	       (!identity.has_only_forked || gpu_devices_is_listed(devices));
}

/*
 * An account has one allocator: that of the first cache on its GPU. The caches of any other count
 * as driver memory, as they do in a watch.
 */
static void add_account(pid_t pid, const GArray *caches, const struct device_reading *device,
			struct snapshot *out)
{
	enum framework framework = FRAMEWORK_NONE;
	s64 allocated_bytes = 0, reserved_bytes = 0, unmapped_bytes = 0, other_bytes = 0;
	struct gpu_account account;

	array_for_each(const struct census_cache, cache, caches) {
		if ((s32)cache->ordinal != device->device)
			continue;
		framework = framework ?: cache->framework;
		if (cache->framework == framework) {
			allocated_bytes +=
				cache->counters.allocated_bytes + cache->unmapped.allocated_bytes;
			reserved_bytes +=
				cache->counters.reserved_bytes + cache->unmapped.reserved_bytes;
			unmapped_bytes += cache->unmapped.reserved_bytes;
		} else {
			other_bytes += cache->counters.reserved_bytes;
		}
	}
	if (!framework)
		return;
	shape_reset(&gpu_account_shape, &account);
	account.pid = pid;
	account.device = device->number;
	account.allocator = frameworks[framework].allocator;
	account.tensor_bytes = allocated_bytes;
	account.cached_bytes = reserved_bytes - allocated_bytes;
	account.driver_bytes = other_bytes ?: UNKNOWN;
	account.unmapped_bytes = unmapped_bytes ?: UNKNOWN;
	s64 held_bytes = reserved_bytes - unmapped_bytes + other_bytes;

	if (unmapped_bytes)
		snapshot_note(out,
			      "pid %d: vLLM is asleep and has returned %s of GPU memory, so the "
			      "census lists only what stayed",
			      pid, format_size(unmapped_bytes).text);
	if (device->process_bytes >= held_bytes) {
		account.nvml_bytes = device->process_bytes;
		account.rest_bytes = device->process_bytes - held_bytes;
	}
	g_array_append_val(out->gpu_accounts, account);
}

static void add_accounts(struct gpu_devices *devices, const GArray *caches, struct snapshot *out)
{
	g_autoptr(GArray) readings = array_new(struct device_reading);
	s64 held_bytes[MAX_DEVICES] = {0};

	array_for_each(const struct census_cache, cache, caches)
		if (gpu_devices_use(devices, cache->ordinal) != UNKNOWN)
			held_bytes[cache->ordinal] += cache->counters.reserved_bytes;
	gpu_devices_update(devices, held_bytes);
	gpu_devices_list(devices, readings);
	array_for_each(const struct device_reading, device, readings)
		add_account(devices->pid, caches, device, out);
	gpu_devices_note(devices, out);
}

static s32 device_at(void *devices, G_GNUC_UNUSED pid_t pid, s32 ordinal)
{
	return gpu_devices_number(devices, ordinal);
}

static int take_one(const struct census_round *round, struct process *process)
{
	g_autoptr(Snapshot) taken = snapshot_new();
	struct census_subject *subject;
	__attribute__((cleanup(gpu_devices_close))) struct gpu_devices devices;

	gpu_devices_open(&devices, round->monitor, process->pid);
	int error =
		census_subject_open(process->pid, owns_gpu_memory(&devices),
				    (struct census_limits){MAX_NODES, .max_s = MAX_S}, &subject);

	if (error)
		return error;
	if (round->may_be_brief)
		subject->limits.max_doubtful_bytes =
			MIN(subject->resident.total_bytes / DOUBTFUL_PARTS, LIBRARY_BYTES);
	subject->leaves_out_unmapped = true;
	census_subject_find_own(subject, round->own_names);
	struct survey *survey = census_take(subject);

	census_report(survey, MAX_OWNERS, taken);
	struct census *census = &g_array_index(taken->censuses, struct census, 0);

	census->elapsed_s = (double)(monotonic_ns() - round->start_ns) / NS_PER_S;
	census->still_s = census_watch_threads(subject, THREADS_S, taken) ? THREADS_S : 0;
	process->resident_bytes = census->host_bytes;
	if (subject->python)
		process->python =
			snapshot_printf(round->snapshot, "3.%u", subject->layout.stack.minor);
	if (subject->caches && subject->caches->len)
		add_accounts(&devices, subject->caches, round->snapshot);
	gpu_monitor_close_if_unused(round->monitor);
	/* If the process ended or called exec during the census, the census is incomplete. */
	error = census_subject_is_alive(subject) ? 0 : -ESRCH;
	census_close(survey);
	censuses_translate(taken, device_at, &devices);
	if (!error)
		censuses_copy(taken, round->snapshot);
	return error;
}

static bool still_runs(pid_t pid, u64 start_ticks, struct proc_status *status)
{
	struct proc_identity now;

	return !proc_read_status(pid, status) && !status->is_killed &&
	       !proc_read_identity(pid, &now) && now.start_ticks == start_ticks && !now.exiting &&
	       !now.kernel_thread;
}

/*
 * Retries the census if the address space went away while the process lives on, which means that it
 * called exec. Returns -EAGAIN if that happens on every attempt.
 */
static int take_across_execs(const struct census_round *round, struct process *process)
{
	struct snapshot *snapshot = round->snapshot;
	u32 account_count = snapshot->gpu_accounts->len;
	struct proc_identity identity;
	struct proc_status status;
	int error = proc_read_identity(process->pid, &identity);

	if (error)
		return error;
	for (u32 attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		error = take_one(round, process);
		if (!error && attempt)
			snapshot_note(snapshot,
				      "pid %d called exec during its census, so the census shows "
				      "its new program",
				      process->pid);
		if (error != -ESRCH || !still_runs(process->pid, identity.start_ticks, &status))
			return error;
		g_array_set_size(snapshot->gpu_accounts, account_count);
		process->comm = snapshot_string(snapshot, status.comm);
		process->rss_bytes = status.rss_bytes;
		process->resident_bytes = UNKNOWN;
		process->python = NULL;
	}
	return -EAGAIN;
}

static int by_rss(const void *left, const void *right)
{
	return COMPARE((*(struct process *const *)right)->rss_bytes,
		       (*(struct process *const *)left)->rss_bytes);
}

static void name_processes(struct snapshot *snapshot)
{
	struct process_names *names = process_names_open(NULL, NULL);

	process_names_describe(names, snapshot);
	process_names_close(names);
}

static void describe_tenants(const struct gpu_monitor *monitor, struct snapshot *snapshot)
{
	struct gpu_tenants *tenants = gpu_tenants_open();

	gpu_tenants_describe(tenants, gpu_monitor_latest(monitor), NULL, snapshot);
	gpu_tenants_close(tenants);
}

void list_processes(struct selector *selector, struct snapshot *snapshot)
{
	g_autoptr(GArray) pids = selector_members(selector);
	struct cgroups *cgroups = cgroups_open();

	array_for_each(const pid_t, pid, pids) {
		struct proc_status status;
		struct process process;

		if (proc_read_status(*pid, &status))
			continue;
		g_autofree char *cgroup = cgroups_path_of(cgroups, *pid);

		shape_reset(&process_shape, &process);
		process.pid = *pid;
		process.parent_pid = status.parent_pid;
		process.comm = snapshot_string(snapshot, status.comm);
		process.cgroup = snapshot_string(snapshot, cgroup);
		process.rss_bytes = status.rss_bytes;
		g_array_append_val(snapshot->processes, process);
	}
	cgroups_describe(cgroups, snapshot);
	cgroups_close(cgroups);
	name_processes(snapshot);
}

static void note_failure(pid_t pid, int error, struct snapshot *snapshot)
{
	g_autofree char *why =
		error == -EACCES || error == -EPERM ? access_explain(access_to(pid)) : NULL;

	if (why)
		snapshot_note(snapshot,
			      "pid %d has no census, since reading its memory is not permitted: %s",
			      pid, why);
	else
		snapshot_note(snapshot, "pid %d has no census: %s", pid,
			      error == -ESRCH    ? "it has ended"
			      : error == -EAGAIN ? "it called exec during each attempt"
						 : g_strerror(-error));
}

int census_once(const struct target_options *target, struct selector *selector, bool may_be_brief,
		struct snapshot **out)
{
	g_autoptr(Snapshot) snapshot = snapshot_new();
	g_autoptr(GPtrArray) by_size = g_ptr_array_new();
	struct census_round round = {snapshot, gpu_monitor_open(GPU_PATIENCE_ONCE_NS),
				     monotonic_ns(), target->own_names, may_be_brief};
	int error = -ESRCH;

	snapshot->by_container = target->kind != TARGET_PID;
	snapshot->is_census = true;
	list_processes(selector, snapshot);
	array_for_each(struct process, process, snapshot->processes)
		g_ptr_array_add(by_size, process);
	g_ptr_array_sort(by_size, by_rss);
	for (u32 i = 0; i < MIN(by_size->len, MAX_CENSUSES); i++) {
		struct process *process = by_size->pdata[i];

		if ((error = take_across_execs(&round, process)))
			note_failure(process->pid, error, snapshot);
	}
	/*
	 * Name the processes again. The censuses have shown which of them run Python, and those may
	 * have set their own rank variables.
	 */
	name_processes(snapshot);
	describe_tenants(round.monitor, snapshot);
	gpu_monitor_close(round.monitor);
	if (by_size->len > MAX_CENSUSES)
		snapshot_note(snapshot, "only the %d largest of %u processes have a census",
			      MAX_CENSUSES, by_size->len);
	if (!snapshot->censuses->len)
		return log_error(error, "%s",
				 by_size->len ? (char *)snapshot->notes->pdata[0]
					      : "the target has no process");
	censuses_sort(snapshot);
	snapshot->unix_time_ms = g_get_real_time() / 1000;
	snapshot->elapsed_s = (double)(monotonic_ns() - round.start_ns) / NS_PER_S;
	*out = g_steal_pointer(&snapshot);
	return 0;
}
