/*
 * Forks the child that runs the command: sets its user, holds it before exec, and checks its exit.
 */
#include "target/spawn.h"

#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/log.h"
#include "target/command_libraries.h"
#include "target/proc.h"

#define EXIT_NOT_RUN 127

struct spawn {
	pid_t pid;
	int channel; /* the child sends an errno once it is ready, and another if its exec fails */
	bool running;
	char *program;
	GPtrArray *files;
	bool is_let_go;
};

static bool id_from_environment(const char *name, u32 *out)
{
	const char *text = getenv(name);
	guint64 id;

	if (!text || !g_ascii_string_to_unsigned(text, 10, 0, UINT32_MAX - 1, &id, NULL))
		return false;
	*out = id;
	return true;
}

static int become_caller(void)
{
	uid_t uid;
	gid_t gid;

	if (geteuid() || !getenv("SUDO_UID"))
		return 0;
	/* If SUDO_UID is invalid, fail rather than run the command as root. */
	if (!id_from_environment("SUDO_UID", &uid))
		return -EINVAL;
	const struct passwd *user = getpwuid(uid);

	if (!id_from_environment("SUDO_GID", &gid))
		gid = user ? user->pw_gid : uid;
	if ((user ? initgroups(user->pw_name, gid) : setgroups(1, &gid)) ||
	    setresgid(gid, gid, gid) || setresuid(uid, uid, uid))
		return -errno;
	if (user) {
		setenv("HOME", user->pw_dir, true);
		setenv("USER", user->pw_name, true);
		setenv("LOGNAME", user->pw_name, true);
	}
	return 0;
}

static void become_caller_or_exit(void *unused G_GNUC_UNUSED)
{
	if (become_caller())
		_exit(EXIT_NOT_RUN);
}

static bool send_word(int channel, int word)
{
	return send(channel, &word, sizeof(word), MSG_NOSIGNAL) == sizeof(word);
}

static bool receive_word(int channel, int *word)
{
	return TEMP_FAILURE_RETRY(recv(channel, word, sizeof(*word), 0)) == sizeof(*word);
}

static G_GNUC_NORETURN void run_child(int channel, char **argv)
{
	int error = become_caller(), go;

	if (send_word(channel, error) && !error && receive_word(channel, &go)) {
		execvp(argv[0], argv);
		send_word(channel, -errno);
	}
	_exit(EXIT_NOT_RUN);
}

int spawn_open(char **argv, struct spawn **out)
{
	int ends[2], error;

	if (!argv || !argv[0])
		return log_error(-EINVAL, "the command is empty; give a program to run");
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return log_error(-errno, "cannot start %s: %s", argv[0], g_strerror(errno));
	auto_fd int ours = ends[0];
	pid_t pid = fork();

	if (!pid) {
		close(ours);
		run_child(ends[1], argv);
	}
	error = -errno;
	close(ends[1]);
	if (pid < 0)
		return log_error(error, "cannot start %s: %s", argv[0], g_strerror(-error));
	if (!receive_word(ours, &error))
		error = -ESRCH;
	if (error) {
		waitpid(pid, NULL, 0);
		return log_error(
			error, "cannot run %s as the user in SUDO_UID: %s; unset it to run as root",
			argv[0], g_strerror(-error));
	}
	/*
	 * The child has inherited our original SIGCHLD setting. Reset ours, since ignoring the
	 * signal would discard the child's exit status.
	 */
	signal(SIGCHLD, SIG_DFL);
	*out = g_new(struct spawn, 1);
	**out = (struct spawn){.pid = pid,
			       .channel = g_steal_fd(&ours),
			       .program = g_strdup(argv[0]),
			       .files = program_files(argv[0], become_caller_or_exit)};
	return 0;
}

pid_t spawn_pid(const struct spawn *spawn)
{
	return spawn->pid;
}

const GPtrArray *spawn_files(const struct spawn *spawn)
{
	return spawn->files;
}

bool spawn_is_running(const struct spawn *spawn)
{
	siginfo_t end = {0};

	return spawn->running && !waitid(P_PID, spawn->pid, &end, WEXITED | WNOHANG | WNOWAIT) &&
	       !end.si_pid;
}

bool spawn_has_failed(const struct spawn *spawn)
{
	siginfo_t end = {0};
	struct proc_identity identity = {0};
	/*
	 * We learn of an exit as it begins, so wait for it: tearing down a large process takes
	 * time.
	 */
	bool is_ending =
		!proc_read_identity(proc_live_thread(spawn->pid), &identity) && identity.exiting;

	return !waitid(P_PID, spawn->pid, &end, WEXITED | WNOWAIT | (is_ending ? 0 : WNOHANG)) &&
	       end.si_pid && (end.si_code != CLD_EXITED || end.si_status);
}

static const char *exec_advice(const char *program, int error)
{
	if (error == -EACCES)
		return "; check that the user who called sudo may execute it";
	if (error != -ENOENT)
		return "";
	if (strchr(program, '/'))
		return "; check the path, and the interpreter that the file names";
	return getenv("SUDO_UID") ? "; sudo resets PATH, so give the program's full path"
				  : "; check the name, or give the program's full path";
}

int spawn_let_go(struct spawn *spawn)
{
	spawn->is_let_go = send_word(spawn->channel, 0);
	return spawn->channel;
}

int spawn_release(struct spawn *spawn)
{
	int error = -ESRCH;

	/* A successful exec closes the child's end of the channel. */
	spawn->running = (spawn->is_let_go || send_word(spawn->channel, 0)) &&
			 !receive_word(spawn->channel, &error);
	if (spawn->running)
		return 0;
	return log_error(error, "cannot run %s: %s%s", spawn->program, g_strerror(-error),
			 exec_advice(spawn->program, error));
}

void spawn_close(struct spawn *spawn)
{
	if (!spawn)
		return;
	close(spawn->channel);
	if (!spawn->running && !waitpid(spawn->pid, NULL, WNOHANG)) {
		/*
		 * The child has not called exec, and is waiting for a release that will not come.
		 */
		kill(spawn->pid, SIGKILL);
		waitpid(spawn->pid, NULL, 0);
	}
	g_ptr_array_unref(spawn->files);
	g_free(spawn->program);
	g_free(spawn);
}
