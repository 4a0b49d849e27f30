/*
 * The supervisor process: starts the watch, forwards signals to it, and waits for both the watch
 * and the command.
 */
#include "cli/launch_supervisor.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory_quota.h"
#include "cli/signals.h"
#include "target/oom_kills.h"

#define SIGNAL_STATUS_BASE 128

/* This struct is in memory that the supervisor and the watch share. */
struct supervisor {
	pid_t pid;
	pid_t command_pid; /* 0 until it is forked */
	bool leaves_command;
};

struct child {
	bool has_ended;
	int status;
};

struct supervision {
	const struct options *options;
	const struct supervisor *shared;
	pid_t watch_pid;
	struct child watch, command;
	bool watch_is_stopped;
	u64 watch_killed_ns; /* when the OOM killer killed the watch; or 0 */
	int stop_signal;     /* the signal to stop with once the watch has stopped; or 0 */
	s64 oom_kills;       /* OOM kills in our cgroup that are accounted for */
};

/*
 * Whether `status` is from an OOM kill: it is SIGKILL, and our cgroup's count of OOM kills has
 * risen since the last one that this function reported.
 */
static bool was_oom_killed(struct supervision *run, int status)
{
	bool was = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL &&
		   oom_kills_in_own_cgroup() > run->oom_kills;

	run->oom_kills += was;
	return was;
}

static void report_watch_end(struct supervision *run)
{
	int status = run->watch.status;

	run->watch_killed_ns = was_oom_killed(run, status) ? monotonic_ns() : 0;
	if (run->watch_killed_ns)
		log_warning(
			"memory ran out, and the kernel killed memleak-gpu's watch to free what "
			"it held; the command runs on unwatched");
	else if (WIFSIGNALED(status))
		log_warning("the watch was ended by signal %d (%s); the command runs on unwatched",
			    WTERMSIG(status), g_strsignal(WTERMSIG(status)));
}

static void report_command_end(struct supervision *run)
{
	const char *program = run->options->target.argv[0];
	int status = run->command.status;

	if (was_oom_killed(run, status))
		log_warning(
			"%s was ended by signal 9: the kernel killed it because memory ran out%s",
			program,
			run->watch_killed_ns && monotonic_ns() < run->watch_killed_ns + FREEING_NS
				? ", just after it killed the watch, so memleak-gpu's own "
				  "memory may have been a part of the cause"
				: "");
	else if (WIFSIGNALED(status))
		log_warning("%s was ended by signal %d (%s)", program, WTERMSIG(status),
			    g_strsignal(WTERMSIG(status)));
	else if (WEXITSTATUS(status))
		log_warning("%s exited with status %d", program, WEXITSTATUS(status));
}

/* The job's orphans become our children too, and are reaped here. */
static void reap(struct supervision *run)
{
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
		struct child state = {WIFEXITED(status) || WIFSIGNALED(status), status};

		if (pid == run->watch_pid) {
			run->watch = state;
			run->watch_is_stopped = WIFSTOPPED(status);
		} else if (pid == run->shared->command_pid && !run->command.has_ended) {
			run->command = state;
		}
		if (pid == run->watch_pid && state.has_ended)
			report_watch_end(run);
	}
}

static bool awaits_command(const struct supervision *run)
{
	pid_t pid = run->shared->command_pid;

	/* If the command never started, the watch has reaped it, and it is not our child. */
	return pid && !run->command.has_ended && !run->shared->leaves_command &&
	       !waitid(P_PID, pid, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT);
}

static void answer(struct supervision *run, const siginfo_t *info)
{
	int number = info->si_signo;
	bool suspends = signals_suspends(number);

	if (suspends || number == SIGCONT)
		run->stop_signal = suspends ? number : 0;
	/*
	 * The terminal sends its signals (SI_KERNEL) directly to the watch, so do not forward them.
	 */
	if (run->watch.has_ended || info->si_code == SI_KERNEL || number == SIGCHLD)
		return;
	if (suspends || number == SIGCONT)
		kill(run->watch_pid, number);
	else
		signals_forward(run->watch_pid, number);
}

static void supervise(struct supervision *run, const sigset_t *caught)
{
	siginfo_t info;

	for (reap(run); !run->watch.has_ended || awaits_command(run); reap(run)) {
		/*
		 * Suspend ourselves only after the watch has stopped, since it must detach its
		 * probes first.
		 */
		if (run->stop_signal && (run->watch_is_stopped || run->watch.has_ended)) {
			signals_stop_now(run->stop_signal);
			run->stop_signal = 0;
		}
		if (sigwaitinfo(caught, &info) > 0)
			answer(run, &info);
	}
}

static int conclude(struct supervision *run)
{
	int status = run->command.status;

	if (!run->command.has_ended || !status)
		return WIFEXITED(run->watch.status) ? WEXITSTATUS(run->watch.status) : EXIT_FAILED;
	report_command_end(run);
	if (run->options->command == COMMAND_CHECK)
		return EXIT_COMMAND_FAILED;
	return WIFSIGNALED(status) ? SIGNAL_STATUS_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

int supervisor_run(const struct options *options, supervised_watch *watch)
{
	struct supervisor *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
					 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct supervision run = {options, shared, .oom_kills = oom_kills_in_own_cgroup()};
	sigset_t caught = signals_caught(true), given;

	sigaddset(&caught, SIGCHLD);
	sigaddset(&caught, SIGCONT);
	sigprocmask(SIG_BLOCK, &caught, &given);
	/* If our caller ignores SIGCHLD, the kernel would discard our children's statuses. */
	sighandler_t given_handler = signal(SIGCHLD, SIG_DFL);

	if (shared != MAP_FAILED)
		shared->pid = getpid();
	if (shared == MAP_FAILED || prctl(PR_SET_CHILD_SUBREAPER, 1) ||
	    (run.watch_pid = fork()) < 0) {
		log_error(-errno, "cannot start the watch: %s", g_strerror(errno));
		return EXIT_FAILED;
	}
	if (run.watch_pid) {
		supervise(&run, &caught);
		return conclude(&run);
	}
	/* The command must inherit the signal state that we were started with. */
	signal(SIGCHLD, given_handler);
	sigprocmask(SIG_SETMASK, &given, NULL);
	return watch(options, shared);
}

void supervisor_note_command(struct supervisor *supervisor, pid_t pid)
{
	supervisor->command_pid = pid;
}

void supervisor_leave_command(struct supervisor *supervisor)
{
	supervisor->leaves_command = true;
}

bool supervisor_is_gone(const struct supervisor *supervisor)
{
	return getppid() != supervisor->pid;
}
