/*
 * Reads a process's rank and job from the environment variables that launchers set. No other part
 * of the environment is kept.
 */
#include "target/launcher_ranks.h"

#include "model/ranks.h"
#include "target/environment.h"
#include "target/proc.h"

#define MAX_ANCESTORS 64

struct rank_convention {
	const char *rank, *local_rank, *world_size;
	bool needs_size; /* the process is a rank only if `world_size` is set too */
};

/* The innermost launcher comes first: srun may start mpirun or torchrun. */
static const struct rank_convention conventions[] = {
	/* torchrun, accelerate, DeepSpeed and Ray Train. */
	{"RANK", "LOCAL_RANK", "WORLD_SIZE", false},
	/* Lightning's own launcher, whose local ranks are global ones on the first node. */
	{"LOCAL_RANK", "LOCAL_RANK", "WORLD_SIZE", true},
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE", true},
	/* MPICH, MVAPICH and Intel MPI. */
	{"PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE", true},
	/* A batch script has a SLURM_PROCID too, but only the tasks of srun have a step. */
	{"SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS", true},
};

/* The launchers that set these never start a process that is meant to outlive them. */
static const char *const worker_variables[] = {"TORCHELASTIC_RESTART_COUNT", "CROSS_RANK",
					       "OMPI_COMM_WORLD_RANK"};

static const char *const wanted_prefixes[] = {
	"RANK=",
	"LOCAL_RANK=",
	"NODE_RANK=",
	"CROSS_RANK=",
	"WORLD_SIZE=",
	"MASTER_ADDR=",
	"MASTER_PORT=",
	"TORCHELASTIC_RESTART_COUNT=",
	"OMPI_COMM_WORLD_",
	"PMIX_NAMESPACE=",
	"PMI_RANK=",
	"PMI_SIZE=",
	"MPI_LOCALRANKID=",
	"SLURM_PROCID=",
	"SLURM_LOCALID=",
	"SLURM_STEP_NUM_TASKS=",
	"SLURM_JOB_ID=",
	"SLURM_STEP_ID=",
	"RAY_JOB_ID=",
	NULL,
};

/* The programs that launch ranks. Any Python process can be a launcher too. */
static const char *const launcher_programs[] = {"mpirun",  "mpiexec", "orterun",    "orted",
						"prterun", "prted",   "slurmstepd", NULL};

static s32 number_in(GStrv variables, const char *name)
{
	u64 number;

	return g_ascii_string_to_unsigned(g_environ_getenv(variables, name) ?: "", 10, 0, MAX_RANK,
					  &number, NULL)
		       ? (s32)number
		       : UNKNOWN;
}

static void read_rank(GStrv variables, struct launch *launch)
{
	launch->rank = launch->local_rank = launch->world_size = UNKNOWN;
	for (u32 i = 0; i < G_N_ELEMENTS(conventions); i++) {
		const struct rank_convention *row = &conventions[i];
		bool is_local_only = g_str_equal(row->rank, row->local_rank);

		if (number_in(variables, row->rank) == UNKNOWN ||
		    (row->needs_size && number_in(variables, row->world_size) == UNKNOWN) ||
		    (is_local_only && number_in(variables, "NODE_RANK") != 0))
			continue;
		launch->rank = number_in(variables, row->rank);
		launch->local_rank = number_in(variables, row->local_rank);
		launch->world_size = number_in(variables, row->world_size);
		launch->convention = i;
		return;
	}
}

static bool is_loopback(const char *address)
{
	return g_str_has_prefix(address, "127.") || g_str_equal(address, "localhost") ||
	       g_str_equal(address, "::1");
}

/*
 * Names the job. One Slurm allocation can run several jobs at once, so the name includes the port
 * or the step.
 */
static void read_job(GStrv variables, struct launch *launch)
{
	const char *slurm = g_environ_getenv(variables, "SLURM_JOB_ID");
	const char *step = g_environ_getenv(variables, "SLURM_STEP_ID");
	const char *address = g_environ_getenv(variables, "MASTER_ADDR");
	const char *port = g_environ_getenv(variables, "MASTER_PORT");
	const char *mpi = g_environ_getenv(variables, "PMIX_NAMESPACE");
	const char *ray = g_environ_getenv(variables, "RAY_JOB_ID");
	char *job = launch->job;

	*job = '\0';
	launch->is_job_local = false;
	if (slurm) {
		g_snprintf(job, LAUNCH_TEXT_BYTES, "slurm-%s%s%s",
			   slurm, port ? ":" : step ? "." : "", port ?: step ?: "");
	} else if (address && port && launch->rank != UNKNOWN) {
		launch->is_job_local = is_loopback(address);
		g_snprintf(job, LAUNCH_TEXT_BYTES, "%s:%s", launch->is_job_local ? "" : address,
			   port);
	} else if (mpi || ray) {
		g_snprintf(job, LAUNCH_TEXT_BYTES, "%s-%s", mpi ? "mpi" : "ray", mpi ?: ray);
	}
}

/*
 * Reads the title that a process has set in its argv[0]. Ray appends the method that an actor is
 * running; that is removed, or the name would keep changing.
 */
static void read_title(pid_t pid, struct launch *launch)
{
	g_auto(GStrv) arguments = proc_read_arguments(pid);
	const char *first = arguments[0], *colon = first ? first + strcspn(first, ":/") : NULL;

	if (!first || !*first)
		return;
	launch->title[0] = '\0';
	if (!g_str_has_prefix(colon, "::") && !g_str_has_prefix(colon, ": "))
		return;
	g_strlcpy(launch->title, first, LAUNCH_TEXT_BYTES);
	if (g_str_has_prefix(first, "ray::"))
		launch->title[strcspn(launch->title, ".( ")] = '\0';
	g_strchomp(launch->title);
}

void launch_read(pid_t pid, bool from_memory, struct launch *launch)
{
	g_auto(GStrv) variables = from_memory ? environment_read_current(pid, wanted_prefixes,
									 &launch->environ_address)
					      : NULL;

	read_title(pid, launch);
	/* A process that is exiting has no environment, but is still the rank that it was. */
	if (!variables && launch->job[0])
		return;
	variables = variables ?: proc_read_variables(pid, wanted_prefixes);
	read_rank(variables, launch);
	read_job(variables, launch);
	for (size_t i = 0; i < G_N_ELEMENTS(worker_variables); i++)
		launch->needs_launcher |= g_environ_getenv(variables, worker_variables[i]) != NULL;
}

static char *program_name(pid_t pid)
{
	g_autofree char *link = g_strdup_printf("/proc/%d/exe", pid);
	g_autofree char *program = g_file_read_link(link, NULL);

	return g_path_get_basename(program ?: "");
}

static bool can_be_launcher(pid_t pid, const char *worker_program)
{
	g_autofree char *program = program_name(pid);
	struct proc_status status;

	return g_str_has_prefix(program, "python") || g_str_equal(program, worker_program) ||
	       (!proc_read_status(pid, &status) && g_strv_contains(launcher_programs, status.comm));
}

pid_t launch_find_launcher(pid_t pid, pid_t known_pid)
{
	g_autofree char *worker_program = program_name(pid);
	struct proc_identity identity;

	for (u32 i = 0; i < MAX_ANCESTORS && !proc_read_identity(pid, &identity); i++) {
		/* A parent outside our pid namespace shows as 0. */
		if (!identity.parent_pid)
			return pid == 1 && i ? 0 : UNKNOWN;
		pid = identity.parent_pid;
		if (known_pid ? pid == known_pid : can_be_launcher(pid, worker_program))
			return pid;
	}
	return UNKNOWN;
}
