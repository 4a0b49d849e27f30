#include "base/remote.h"

#include <sys/uio.h>

static bool read_process(const struct remote *self, u64 address, void *out, size_t size)
{
	struct iovec local = {out, size}, target = {(void *)(uintptr_t)address, size};

	return process_vm_readv(self->pid, &local, 1, &target, 1, 0) == (ssize_t)size;
}

struct remote remote_of_process(pid_t pid)
{
	return (struct remote){.read = read_process, .pid = pid};
}
