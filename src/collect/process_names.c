/*
 * Names each process and finds its rank. Children inherit a rank's environment variables, so the
 * process tree is used to tell which process is the rank itself.
 */
#include "collect/process_names.h"

#include "model/ranks.h"
#include "target/launcher_ranks.h"

/* A Python program may set its variables or its title at any time. */
#define REFRESH_S 2.0
#define STANDBY_REFRESH_S 10.0
#define CONTAINER_ID_LENGTH 12
#define LOADER_COMM "pt_data_worker"

struct named_process {
	u32 serial;
	double read_s;
	struct launch launch;
	/*
	 * The process has a rank from an outer launcher, but it only started the job's real ranks.
	 */
	bool is_launcher;
	bool has_checked_python;
	pid_t launcher_pid;
	bool has_lost_launcher;
	char name[LAUNCH_TEXT_BYTES], job[LAUNCH_TEXT_BYTES]; /* kept to name an OOM event */
	bool has_incident;
	s32 worker_number; /* among the living workers of its parent; or UNKNOWN */

	/* The fields below are valid for one snapshot only. */
	struct process *process;
	struct named_process *parent;
	struct named_process *top;    /* its highest ancestor with the same rank, or itself */
	struct named_process *leader; /* set on `top`: the rank's main process */
	bool uses_gpu;
	u64 taken_numbers; /* a bit for each number that one of its workers has */
};

struct process_names {
	GHashTable *by_pid;
	python_child_test *is_python_child;
	void *context;
};

struct process_names *process_names_open(python_child_test *is_python_child, void *context)
{
	struct process_names *names = g_new(struct process_names, 1);

	*names = (struct process_names){g_hash_table_new_full(NULL, NULL, NULL, g_free),
					is_python_child, context};
	return names;
}

void process_names_close(struct process_names *names)
{
	if (names)
		g_hash_table_unref(names->by_pid);
	g_free(names);
}

static struct named_process *find(const struct process_names *names, pid_t pid)
{
	struct named_process *named = g_hash_table_lookup(names->by_pid, GINT_TO_POINTER(pid));

	return named && named->process ? named : NULL;
}

static struct named_process *enter(struct process_names *names, struct process *process)
{
	void *key = GINT_TO_POINTER(process->pid);
	struct named_process *named = g_hash_table_lookup(names->by_pid, key);

	if (!named || (named->serial != process->serial && !named->process)) {
		named = g_new(struct named_process, 1);
		*named = (struct named_process){
			process->serial, UNKNOWN, .worker_number = UNKNOWN,
			.launch = {.rank = UNKNOWN, .local_rank = UNKNOWN, .world_size = UNKNOWN}};
		g_hash_table_insert(names->by_pid, key, named);
	}
	/* Only a process entered earlier can be the parent, so parent links cannot form a cycle. */
	named->parent = named->process ? named->parent : find(names, process->parent_pid);
	named->process = process;
	return named;
}

static void check_launcher(const struct process_names *names, struct named_process *named)
{
	pid_t pid = named->process->pid;

	if (!named->has_checked_python && named->process->python && names->is_python_child) {
		named->has_checked_python = true;
		named->launch.needs_launcher |= names->is_python_child(names->context, pid);
	}
	if (!named->launch.needs_launcher)
		return;
	pid_t launcher_pid = launch_find_launcher(pid, named->launcher_pid);

	named->has_lost_launcher = launcher_pid == 0;
	if (launcher_pid > 0)
		named->launcher_pid = launcher_pid;
}

static void refresh(const struct process_names *names, struct named_process *named, double now_s)
{
	const struct process *process = named->process;
	bool may_change = process->python || named->uses_gpu;

	if (process->exited ||
	    (named->read_s != UNKNOWN &&
	     (!may_change ||
	      now_s - named->read_s < (process->on_standby ? STANDBY_REFRESH_S : REFRESH_S))))
		return;
	named->read_s = now_s;
	launch_read(process->pid, may_change, &named->launch);
	if (named->uses_gpu)
		check_launcher(names, named);
}

static bool are_of_one_launch(const struct named_process *a, const struct named_process *b)
{
	return a && b && a->launch.rank != UNKNOWN && b->launch.rank != UNKNOWN &&
	       a->launch.convention == b->launch.convention &&
	       a->launch.world_size == b->launch.world_size;
}

/*
 * Marks the ancestors that are launchers. Under srun, torchrun and its shell have a Slurm rank, but
 * neither is a rank of the training job.
 */
static void mark_launchers(const struct named_process *named)
{
	struct named_process *parent = named->parent;

	if (named->launch.rank == UNKNOWN || are_of_one_launch(named, parent))
		return;
	for (struct named_process *above = parent; are_of_one_launch(above, parent);
	     above = above->parent)
		above->is_launcher = true;
}

static const char *job_name(const struct named_process *named, struct snapshot *snapshot)
{
	const struct launch *launch = &named->launch;
	const char *container = named->process->container;

	if (launch->job[0] ? !launch->is_job_local : launch->rank == UNKNOWN)
		return snapshot_string(snapshot, launch->job[0] ? launch->job : NULL);
	return snapshot_printf(snapshot, "%.*s%s", container ? CONTAINER_ID_LENGTH : INT_MAX,
			       container ?: snapshot->host, launch->job);
}

static void take_rank(struct named_process *named, struct snapshot *snapshot)
{
	const struct launch *launch = &named->launch;
	struct named_process *parent = named->parent;
	struct process *process = named->process;
	bool inherits = are_of_one_launch(named, parent) && parent->launch.rank == launch->rank;

	named->is_launcher |= inherits && parent->is_launcher;
	named->top = inherits ? parent->top : named;
	/* A shell or a wrapper script is not the rank if a process below it does the work. */
	if (!named->top->leader && (process->python || named->uses_gpu))
		named->top->leader = named;
	process->host = snapshot->host;
	process->host_pid = process->pid;
	process->title = snapshot_string(snapshot, launch->title[0] ? launch->title : NULL);
	process->job = job_name(named, snapshot);
	process->rank = named->is_launcher ? UNKNOWN : launch->rank;
	process->local_rank = named->is_launcher ? UNKNOWN : launch->local_rank;
	process->world_size = named->is_launcher ? UNKNOWN : launch->world_size;
	process->launcher_pid = named->launcher_pid;
	process->has_lost_launcher = named->has_lost_launcher;
	if (parent && named->worker_number != UNKNOWN)
		parent->taken_numbers |= 1ULL << named->worker_number;
}

/* Workers are started in order, so each gets the lowest number that no living sibling has. */
static const char *worker_name(struct named_process *named, struct snapshot *snapshot)
{
	struct named_process *parent = named->parent;

	if (parent && named->worker_number == UNKNOWN && ~parent->taken_numbers) {
		named->worker_number = __builtin_ctzll(~parent->taken_numbers);
		parent->taken_numbers |= 1ULL << named->worker_number;
	}
	return named->worker_number == UNKNOWN
		       ? "loader worker"
		       : snapshot_printf(snapshot, "loader worker %d", named->worker_number);
}

static void give_name(struct named_process *named, struct snapshot *snapshot)
{
	struct process *process = named->process;
	const char *own_name = !g_strcmp0(process->comm, LOADER_COMM)
				       ? worker_name(named, snapshot)
				       : process->title ?: process->comm;

	process->is_rank = process_has_rank(process) && named == (named->top->leader ?: named->top);
	if (process->is_rank)
		process->name = snapshot_printf(snapshot, "rank %d", process->rank);
	else if (process_has_rank(process))
		process->name = snapshot_printf(snapshot, "%s of rank %d", own_name ?: "a child",
						process->rank);
	else
		process->name = snapshot_string(snapshot, own_name);
	g_strlcpy(named->name, process_name(process), sizeof(named->name));
	g_strlcpy(named->job, process_has_rank(process) ? process->job : "", sizeof(named->job));
}

/*
 * Names the process of an incident, such as an OOM kill, which is reported for some time after that
 * process has gone.
 */
static void name_incident(struct process_names *names, struct incident *incident,
			  struct snapshot *snapshot)
{
	struct named_process *named =
		g_hash_table_lookup(names->by_pid, GINT_TO_POINTER(incident->finding.pid));

	if (!named)
		return;
	named->has_incident = true;
	incident->name = snapshot_string(snapshot, named->name);
	if (!named->job[0])
		return;
	incident->finding.job = snapshot_string(snapshot, named->job);
	incident->finding.ranks = snapshot_printf(snapshot, "%d", named->launch.rank);
}

static gboolean end_round(void *pid G_GNUC_UNUSED, void *value, void *context G_GNUC_UNUSED)
{
	struct named_process *named = value;
	bool has_gone = !named->process && !named->has_incident;

	named->process = NULL;
	named->leader = NULL;
	named->uses_gpu = named->has_incident = false;
	named->taken_numbers = 0;
	return has_gone;
}

void process_names_describe(struct process_names *names, struct snapshot *snapshot)
{
	g_autoptr(GPtrArray) all = g_ptr_array_new();

	snapshot->host = snapshot_string(snapshot, g_get_host_name());
	array_for_each(struct process, process, snapshot->processes)
		g_ptr_array_add(all, enter(names, process));
	array_for_each(const struct gpu_account, account, snapshot->gpu_accounts)
		if (find(names, account->pid))
			find(names, account->pid)->uses_gpu = true;
	pointers_for_each(struct named_process, named, all) {
		refresh(names, named, snapshot->elapsed_s);
		mark_launchers(named);
	}
	pointers_for_each(struct named_process, named, all)
		take_rank(named, snapshot);
	pointers_for_each(struct named_process, named, all)
		give_name(named, snapshot);
	array_for_each(struct incident, incident, snapshot->incidents)
		name_incident(names, incident, snapshot);
	g_hash_table_foreach_remove(names->by_pid, end_round, NULL);
}
