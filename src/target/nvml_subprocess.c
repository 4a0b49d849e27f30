/* Starts and stops the NVML helper process, and implements both ends of the socket to it. */
#include "target/nvml_subprocess.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/memory_quota.h"
#include "target/nvml.h"
#include "target/proc.h"

#define HELPER_NAME "memleak-nvml"
#define CHANNEL_FD STDIN_FILENO
#define FIRST_REQUEST_NS (10 * NS_PER_S)

/* The header of the helper's reply. The gpu_unit records follow it, then the gpu_use records. */
struct answer {
	u32 unit_count, use_count;
	u64 cost_ns;
	char problem[GPU_PROBLEM_BYTES];
};

static bool is_readable_by(int fd, u64 deadline_ns)
{
	int ready;

	do {
		u64 left_ns = deadline_ns - MIN(deadline_ns, monotonic_ns());

		ready = poll(&(struct pollfd){fd, POLLIN, 0}, 1,
			     (int)((left_ns + NS_PER_MS - 1) / NS_PER_MS));
	} while (ready < 0 && errno == EINTR);
	return ready > 0;
}

static bool send_all(const char *data, size_t size)
{
	while (size) {
		ssize_t sent = TEMP_FAILURE_RETRY(send(CHANNEL_FD, data, size, MSG_NOSIGNAL));

		if (sent <= 0)
			return false;
		data += sent;
		size -= sent;
	}
	return true;
}

static bool send_answer(struct nvml *nvml, bool rescans)
{
	u64 start_ns = monotonic_ns();
	const struct gpu_survey *survey = nvml_read(nvml, rescans);
	struct answer answer = {MIN(survey->units->len, MAX_GPU_UNITS),
				MIN(survey->uses->len, MAX_GPU_USES), monotonic_ns() - start_ns,
				""};

	g_strlcpy(answer.problem, survey->problem, sizeof(answer.problem));
	return send_all((const char *)&answer, sizeof(answer)) &&
	       send_all(survey->units->data, answer.unit_count * sizeof(struct gpu_unit)) &&
	       send_all(survey->uses->data, answer.use_count * sizeof(struct gpu_use));
}

bool gpu_helper_is_called(char **argv)
{
	return argv[0] && g_str_equal(argv[0], HELPER_NAME);
}

/*
 * The helper's main loop. If the main process is stopped or killed, no request arrives, so the
 * helper exits and releases the devices.
 */
int gpu_helper_serve(const char *library)
{
	struct nvml *nvml = NULL;
	struct survey_request request = {.idle_ns = FIRST_REQUEST_NS};

	prctl(PR_SET_NAME, HELPER_NAME);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
	while (is_readable_by(CHANNEL_FD, monotonic_ns() + request.idle_ns) &&
	       recv(CHANNEL_FD, &request, sizeof(request), MSG_WAITALL) == sizeof(request)) {
		nvml = nvml ?: nvml_open(library);
		if (!send_answer(nvml, request.rescans))
			break;
	}
	close(CHANNEL_FD);
	nvml_close(nvml);
	return 0;
}

/*
 * The helper inherits none of our standard streams. Otherwise a stuck helper would keep our caller
 * waiting on a pipe.
 */
static int spawn(int channel, pid_t *pid)
{
	char *argv[] = {HELPER_NAME, NULL};
	posix_spawn_file_actions_t actions;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, channel, CHANNEL_FD);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
	int error = -posix_spawn(pid, "/proc/self/exe", &actions, NULL, argv, environ);

	posix_spawn_file_actions_destroy(&actions);
	return error;
}

/* If SIGCHLD is ignored, the kernel reaps the helper, and waitpid() fails. */
static bool has_ended(struct gpu_helper *helper)
{
	if (helper->pid && waitpid(helper->pid, NULL, WNOHANG))
		helper->pid = 0;
	return !helper->pid;
}

int gpu_helper_start(struct gpu_helper *helper)
{
	int ends[2];
	pid_t pid;

	if (!has_ended(helper))
		return -EBUSY;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return -errno;
	auto_fd int ours = ends[0];
	auto_fd int theirs = ends[1];
	int error = spawn(theirs, &pid);

	if (!error)
		*helper = (struct gpu_helper){pid, g_steal_fd(&ours), g_byte_array_new(), 0};
	return error;
}

static void count_memory(struct gpu_helper *helper, s64 bytes)
{
	if (bytes != helper->counted_bytes)
		quota_count_outside(bytes - helper->counted_bytes);
	helper->counted_bytes = bytes;
}

void gpu_helper_stop(struct gpu_helper *helper, u64 patience_ns)
{
	bool was_running = helper->channel >= 0;

	close_fd(&helper->channel);
	helper->channel = -1;
	g_clear_pointer(&helper->received, g_byte_array_unref);
	count_memory(helper, 0);
	if (has_ended(helper) || !was_running)
		return;
	auto_fd int end = (int)syscall(SYS_pidfd_open, helper->pid, 0);

	kill(helper->pid, SIGKILL);
	if (end >= 0 && is_readable_by(end, monotonic_ns() + patience_ns))
		has_ended(helper);
}

int gpu_helper_ask(struct gpu_helper *helper, const struct survey_request *request)
{
	ssize_t sent =
		send(helper->channel, request, sizeof(*request), MSG_NOSIGNAL | MSG_DONTWAIT);

	return sent == sizeof(*request) ? 0 : -EPIPE;
}

/* The size of the whole answer, as far as that is known yet. */
static size_t expected_bytes(const GByteArray *received)
{
	const struct answer *answer = (const void *)received->data;

	if (received->len < sizeof(*answer))
		return sizeof(*answer);
	return sizeof(*answer) + MIN(answer->unit_count, MAX_GPU_UNITS) * sizeof(struct gpu_unit) +
	       MIN(answer->use_count, MAX_GPU_USES) * sizeof(struct gpu_use);
}

static void unpack(const struct answer *answer, struct gpu_survey *survey)
{
	const struct gpu_unit *units = (const void *)(answer + 1);
	u32 unit_count = MIN(answer->unit_count, MAX_GPU_UNITS);
	const struct gpu_use *uses = (const void *)(units + unit_count);

	g_array_append_vals(g_array_set_size(survey->units, 0), units, unit_count);
	g_array_set_size(survey->uses, 0);
	for (u32 i = 0; i < MIN(answer->use_count, MAX_GPU_USES); i++)
		if (uses[i].unit < unit_count)
			g_array_append_vals(survey->uses, &uses[i], 1);
	memcpy(survey->problem, answer->problem, sizeof(survey->problem));
	survey->problem[sizeof(survey->problem) - 1] = '\0';
}

int gpu_helper_receive(struct gpu_helper *helper, u64 deadline_ns, struct gpu_survey *survey,
		       u64 *cost_ns)
{
	GByteArray *received = helper->received;

	while (received->len < expected_bytes(received)) {
		u8 buffer[4096];

		if (!is_readable_by(helper->channel, deadline_ns))
			return -ETIMEDOUT;
		ssize_t size = recv(helper->channel, buffer, sizeof(buffer), MSG_DONTWAIT);

		if (size <= 0)
			return -EPIPE;
		g_byte_array_append(received, buffer, size);
	}
	const struct answer *answer = (const void *)received->data;
	struct proc_status status;

	if (!proc_read_status(helper->pid, &status))
		count_memory(helper, status.private_rss_bytes);
	unpack(answer, survey);
	*cost_ns = answer->cost_ns;
	g_byte_array_set_size(received, 0);
	return 0;
}
