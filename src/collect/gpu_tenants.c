/* Names the processes that NVML lists, and remembers the most GPU memory that each has held. */
#include "collect/gpu_tenants.h"

#include <sys/stat.h>

#include "target/cgroup_label.h"
#include "target/cgroups.h"
#include "target/launcher_ranks.h"
#include "target/proc.h"

/* The kernel's PROC_PID_INIT_INO. */
#define FIRST_PID_NAMESPACE_INODE 0xeffffffc

struct known_tenant {
	bool is_listed; /* NVML lists it in the current reading */
	s64 peak_bytes;
	char *name, *user, *job; /* set only for a process that is not watched */
};

struct gpu_tenants {
	GHashTable *known;       /* by unit and pid */
	struct cgroups *cgroups; /* NULL until a process that is not watched needs a name */
};

static void free_known(void *value)
{
	struct known_tenant *known = value;

	g_free(known->name);
	g_free(known->user);
	g_free(known->job);
	g_free(known);
}

struct gpu_tenants *gpu_tenants_open(void)
{
	struct gpu_tenants *tenants = g_new0(struct gpu_tenants, 1);

	tenants->known = g_hash_table_new_full(NULL, NULL, NULL, free_known);
	return tenants;
}

void gpu_tenants_close(struct gpu_tenants *tenants)
{
	if (!tenants)
		return;
	g_hash_table_unref(tenants->known);
	cgroups_close(tenants->cgroups);
	g_free(tenants);
}

/* Outside the initial pid namespace, NVML's pid may belong to an unrelated process. */
static bool can_look_up_pids(void)
{
	struct stat status;

	return !stat("/proc/self/ns/pid", &status) && status.st_ino == FIRST_PID_NAMESPACE_INODE;
}

/* Names a process that is not watched. Its memory is not read, since it is not in the target. */
static void look_up(struct gpu_tenants *tenants, pid_t pid, struct known_tenant *known)
{
	struct cgroup_label label = {0};
	struct launch launch = {0};
	struct proc_status status;

	if (!can_look_up_pids() || proc_read_status(pid, &status))
		return;
	tenants->cgroups = tenants->cgroups ?: cgroups_open();
	g_autofree char *path = cgroups_path_of(tenants->cgroups, pid);

	launch_read(pid, false, &launch);
	cgroup_label_parse(path ?: "/", &label);
	cgroup_label_look_up(cgroup_label_host_root(), path ?: "/", &label);
	known->name = launch.rank != UNKNOWN && launch.world_size != 1
			      ? g_strdup_printf("rank %d", launch.rank)
			      : g_strdup(launch.title[0] ? launch.title : status.comm);
	known->user = cgroup_label_user(cgroup_label_host_root(), status.uid);
	known->job = g_strdup(launch.job[0] && !launch.is_job_local ? launch.job : label.name);
	cgroup_label_clear(&label);
}

static const struct process *watched_process(const struct snapshot *snapshot, GHashTable *own_pids,
					     pid_t listed_pid)
{
	return snapshot_process(snapshot, own_pids ? GPOINTER_TO_INT(g_hash_table_lookup(
							     own_pids, GINT_TO_POINTER(listed_pid)))
						   : listed_pid);
}

static struct gpu_tenant tenant_of(struct gpu_tenants *tenants, const struct gpu_use *use,
				   const struct process *process, struct snapshot *snapshot)
{
	void *key = GSIZE_TO_POINTER((u64)use->unit << 32 | (u32)use->pid);
	struct known_tenant *known = g_hash_table_lookup(tenants->known, key);
	const struct cgroup *cgroup = process ? snapshot_cgroup(snapshot, process->cgroup) : NULL;
	pid_t pid = process ? process->pid : use->pid;

	if (!known) {
		g_hash_table_insert(tenants->known, key, known = g_new0(struct known_tenant, 1));
		known->peak_bytes = UNKNOWN;
		if (!process)
			look_up(tenants, pid, known);
	}
	known->is_listed = true;
	known->peak_bytes = MAX(known->peak_bytes, use->bytes);
	return (struct gpu_tenant){
		.gpu = snapshot->gpus->len,
		.pid = pid,
		.host_pid = pid,
		.name = snapshot_string(snapshot, process ? process->name : known->name),
		.user = snapshot_string(snapshot, process ? process->user : known->user),
		.job = snapshot_string(snapshot, !process       ? known->job
						 : process->job ? process->job
						 : cgroup       ? cgroup->name
								: NULL),
		.is_watched = process,
		.bytes = use->bytes,
		.peak_bytes = known->peak_bytes,
	};
}

static int largest_first(const void *left, const void *right)
{
	const struct gpu_tenant *a = left, *b = right;

	return COMPARE(b->bytes, a->bytes) ?: COMPARE(a->pid, b->pid);
}

static void describe_unit(struct gpu_tenants *tenants, const struct gpu_survey *survey, u32 index,
			  GHashTable *own_pids, struct snapshot *snapshot)
{
	const struct gpu_unit *unit = &g_array_index(survey->units, struct gpu_unit, index);
	struct gpu gpu = {snapshot->host,   snapshot_string(snapshot, unit->model),
			  unit->device,     unit->total_bytes,
			  unit->used_bytes, unit->used_bytes};
	g_autoptr(GArray) listed = array_new(struct gpu_tenant);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	bool is_ours = false;

	array_for_each(const struct gpu_use, use, survey->uses)
		is_ours |= use->unit == index && watched_process(snapshot, own_pids, use->pid);
	if (!is_ours)
		return;
	/* A process may be listed once for each kind of use, each time with all of its memory. */
	array_for_each(const struct gpu_use, use, survey->uses) {
		if (use->unit != index || !g_hash_table_add(seen, GINT_TO_POINTER(use->pid)))
			continue;
		struct gpu_tenant tenant = tenant_of(
			tenants, use, watched_process(snapshot, own_pids, use->pid), snapshot);

		g_array_append_val(listed, tenant);
		if (gpu.unlisted_bytes != UNKNOWN)
			gpu.unlisted_bytes = use->bytes == UNKNOWN
						     ? UNKNOWN
						     : MAX(gpu.unlisted_bytes - use->bytes, 0);
	}
	g_array_sort(listed, largest_first);
	g_array_append_vals(snapshot->gpu_tenants, listed->data, listed->len);
	g_array_append_val(snapshot->gpus, gpu);
}

static gboolean end_round(void *key G_GNUC_UNUSED, void *value, void *context G_GNUC_UNUSED)
{
	struct known_tenant *known = value;
	bool has_gone = !known->is_listed;

	known->is_listed = false;
	return has_gone;
}

void gpu_tenants_describe(struct gpu_tenants *tenants, const struct gpu_survey *survey,
			  GHashTable *own_pids, struct snapshot *snapshot)
{
	for (u32 i = 0; snapshot->gpu_accounts->len && i < survey->units->len; i++)
		describe_unit(tenants, survey, i, own_pids, snapshot);
	/*
	 * An NVML reading that is overdue has no figures, which does not mean that any process has
	 * exited.
	 */
	if (survey->asked_ns)
		g_hash_table_foreach_remove(tenants->known, end_round, NULL);
}
