/* Adds to a snapshot the cgroup of each process, with its names and its memory. */
#include "target/cgroups.h"

#include "base/clock.h"
#include "base/memory_quota.h"
#include "target/cgroup_label.h"
#include "target/cgroup_memory.h"
#include "target/oom_kills.h"
#include "target/proc.h"

#define MAX_USER_NAMES 1024
#define MAX_LOOKUPS 4
#define REFRESH_NS (3 * NS_PER_S)
/* Unused entries are kept this long, which covers the report that follows a process's exit. */
#define FORGET_NS (30 * NS_PER_S)

/* The first member of each cached entry, for a cgroup or a process. */
struct memo {
	u64 used_ns, refreshed_ns;
};

struct known_cgroup {
	struct memo memo;
	struct cgroup_label label;
	int lookups;
	/* Cached for the report, since a cgroup may be removed when its last process exits. */
	s64 limit_bytes, member_uid;
	u64 member_seen_ns, described_ns;
};

struct known_process {
	struct memo memo;
	u32 serial;
	s64 uid;
};

struct cgroups {
	GPtrArray *hierarchies;
	const struct hierarchy *memory; /* the memory hierarchy; NULL without cgroups */
	const char *host_root;
	GHashTable *by_path;    /* struct known_cgroup */
	GHashTable *by_pid;     /* struct known_process */
	GHashTable *user_names; /* by uid */
	GHashTable *round;      /* see cgroup_memory_open() */
	u64 now_ns;
};

static void free_known_cgroup(void *value)
{
	cgroup_label_clear(&((struct known_cgroup *)value)->label);
	g_free(value);
}

struct cgroups *cgroups_open(void)
{
	struct cgroups *cgroups = g_new0(struct cgroups, 1);

	cgroups->hierarchies = hierarchies_read();
	cgroups->memory = cgroups->hierarchies->len ? cgroups->hierarchies->pdata[0] : NULL;
	cgroups->host_root = cgroup_label_host_root();
	cgroups->by_path =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_known_cgroup);
	cgroups->by_pid = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	cgroups->user_names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	cgroups->round = cgroup_memory_open();
	return cgroups;
}

void cgroups_close(struct cgroups *cgroups)
{
	if (!cgroups)
		return;
	g_ptr_array_unref(cgroups->hierarchies);
	g_hash_table_unref(cgroups->by_path);
	g_hash_table_unref(cgroups->by_pid);
	g_hash_table_unref(cgroups->user_names);
	g_hash_table_unref(cgroups->round);
	g_free(cgroups);
}

char *cgroups_path_of(struct cgroups *cgroups, pid_t pid)
{
	return cgroups->memory ? hierarchy_path_of_process(cgroups->memory, pid) : NULL;
}

static s64 limit_of(struct cgroups *cgroups, const char *path)
{
	struct cgroup cgroup = {.path = path};

	cgroup_memory_read(cgroups->memory, cgroups->round, &cgroup);
	return cgroup.limit_bytes;
}

bool cgroups_limit_is_ours(struct cgroups *cgroups, const char *path)
{
	g_autofree char *shared = cgroups_path_of(cgroups, getpid());

	if (!shared || !path)
		return true;
	const struct known_cgroup *known = g_hash_table_lookup(cgroups->by_path, path);

	for (char *slash;
	     !cgroup_path_below(path, shared) && (slash = strrchr(shared, '/')) && shared[1];)
		slash[slash == shared] = '\0';
	/* Prefer the cached limit, since the cgroup may have been removed with its last process. */
	return limit_of(cgroups, shared) == (known ? known->limit_bytes : limit_of(cgroups, path));
}

s64 cgroups_oom_kills(const struct cgroups *cgroups, const char *path)
{
	return oom_kills_in_cgroup(cgroups->memory, path);
}

/* Marks a cached entry as used, and returns whether it is due to be read again. */
static bool is_due(const struct cgroups *cgroups, struct memo *memo)
{
	memo->used_ns = cgroups->now_ns;
	if (memo->refreshed_ns && cgroups->now_ns - memo->refreshed_ns < REFRESH_NS)
		return false;
	memo->refreshed_ns = cgroups->now_ns;
	return true;
}

static gboolean is_forgotten(void *key G_GNUC_UNUSED, void *value, void *cgroups)
{
	return ((struct cgroups *)cgroups)->now_ns - ((struct memo *)value)->used_ns > FORGET_NS;
}

static const char *user_name(struct cgroups *cgroups, struct snapshot *snapshot, s64 uid)
{
	if (uid == UNKNOWN)
		return NULL;
	char *name = g_hash_table_lookup(cgroups->user_names, GUINT_TO_POINTER(uid));

	if (!name) {
		if (g_hash_table_size(cgroups->user_names) == MAX_USER_NAMES)
			g_hash_table_remove_all(cgroups->user_names);
		name = cgroup_label_user(cgroups->host_root, uid);
		g_hash_table_insert(cgroups->user_names, GUINT_TO_POINTER(uid), name);
	}
	return snapshot_string(snapshot, name);
}

static s64 uid_of(struct cgroups *cgroups, const struct process *process)
{
	void *key = GINT_TO_POINTER(process->pid);
	struct known_process *known = g_hash_table_lookup(cgroups->by_pid, key);
	struct proc_status status;

	if (!known || known->serial != process->serial) {
		known = g_new(struct known_process, 1);
		*known = (struct known_process){.serial = process->serial, .uid = UNKNOWN};
		g_hash_table_insert(cgroups->by_pid, key, known);
	}
	if (is_due(cgroups, &known->memo) && !process->exited &&
	    !proc_read_status(process->pid, &status))
		known->uid = status.uid;
	return known->uid;
}

static struct known_cgroup *know_cgroup(struct cgroups *cgroups, const char *path)
{
	struct known_cgroup *known = g_hash_table_lookup(cgroups->by_path, path);

	if (!known) {
		known = g_new0(struct known_cgroup, 1);
		known->limit_bytes = known->member_uid = UNKNOWN;
		cgroup_label_parse(path, &known->label);
		g_hash_table_insert(cgroups->by_path, g_strdup(path), known);
	}
	if (is_due(cgroups, &known->memo) && known->lookups < MAX_LOOKUPS) {
		bool named = cgroup_label_look_up("/", path, &known->label) ||
			     (strcmp(cgroups->host_root, "/") != 0 &&
			      cgroup_label_look_up(cgroups->host_root, path, &known->label));

		known->lookups = named ? MAX_LOOKUPS : known->lookups + 1;
	}
	return known;
}

static void add_cgroup(struct cgroups *cgroups, struct snapshot *snapshot, const char *path)
{
	if (!path || !cgroups->memory)
		return;
	struct known_cgroup *known = know_cgroup(cgroups, path);

	if (known->described_ns == cgroups->now_ns)
		return;
	known->described_ns = cgroups->now_ns;
	struct cgroup cgroup = {
		.path = snapshot_string(snapshot, path),
		.container = snapshot_string(snapshot, known->label.container),
		.runtime = known->label.runtime,
		.name = snapshot_string(snapshot, known->label.name),
		.user = user_name(cgroups, snapshot,
				  known->label.uid > 0 ? known->label.uid : known->member_uid),
		.seconds_to_limit = UNKNOWN,
	};

	cgroup_memory_read(cgroups->memory, cgroups->round, &cgroup);
	if (cgroup.usage_bytes == UNKNOWN && known->limit_bytes != UNKNOWN)
		cgroup.limit_bytes = known->limit_bytes;
	known->limit_bytes = cgroup.limit_bytes;
	if (cgroup_has_limit(&cgroup) && cgroup.headroom_bytes < cgroup.limit_bytes / 2 &&
	    cgroups_limit_is_ours(cgroups, path))
		cgroup.own_bytes = quota_read(true).own_bytes;
	g_array_append_val(snapshot->cgroups, cgroup);
}

static void describe_process(struct cgroups *cgroups, struct snapshot *snapshot,
			     struct process *process)
{
	s64 uid = uid_of(cgroups, process);

	process->user = user_name(cgroups, snapshot, uid);
	if (!process->cgroup)
		return;
	struct known_cgroup *known = know_cgroup(cgroups, process->cgroup);

	process->container = snapshot_string(snapshot, known->label.container);
	/*
	 * A job often starts as root and does its work as another user, so prefer a non-root uid.
	 */
	if (uid != UNKNOWN &&
	    (known->member_uid <= 0 || known->member_seen_ns != cgroups->now_ns)) {
		known->member_uid = uid;
		known->member_seen_ns = cgroups->now_ns;
	}
}

void cgroups_describe(struct cgroups *cgroups, struct snapshot *snapshot)
{
	cgroup_memory_next_round(cgroups->round);
	cgroups->now_ns = MAX(monotonic_ns(), cgroups->now_ns + 1);
	array_for_each(struct process, process, snapshot->processes)
		describe_process(cgroups, snapshot, process);
	array_for_each(const struct process, process, snapshot->processes)
		add_cgroup(cgroups, snapshot, process->cgroup);
	array_for_each(const struct incident, incident, snapshot->incidents)
		add_cgroup(cgroups, snapshot, incident->finding.cgroup);
	proc_read_machine(&snapshot->machine);
	g_hash_table_foreach_remove(cgroups->by_path, is_forgotten, cgroups);
	g_hash_table_foreach_remove(cgroups->by_pid, is_forgotten, cgroups);
}
