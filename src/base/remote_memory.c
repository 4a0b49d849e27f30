/* Reads another process's memory through /proc/PID/mem, which is opened read-only. */
#include "base/remote_memory.h"

#include <fcntl.h>

static int open_memory(pid_t pid)
{
	char path[32];

	g_snprintf(path, sizeof(path), "/proc/%d/mem", pid);
	return open(path, O_RDONLY | O_CLOEXEC);
}

static bool read_memory(const struct remote *self, u64 address, void *out, size_t size)
{
	auto_fd int own_fd = self->fd < 0 ? open_memory(self->pid) : -1;

	return pread(MAX(self->fd, own_fd), out, size, (off_t)address) == (ssize_t)size;
}

struct remote remote_of_process(pid_t pid)
{
	return (struct remote){.read = read_memory, .pid = pid, .fd = -1};
}

struct remote remote_open(pid_t pid)
{
	return (struct remote){.read = read_memory, .pid = pid, .fd = open_memory(pid)};
}

void remote_close(struct remote *remote)
{
	close_fd(&remote->fd);
	remote->fd = -1;
}
