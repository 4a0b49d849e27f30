/* Reading another process's memory. Nothing here can write to it or stop it. */
#pragma once

#include "base/base.h"

/* A source of a target's bytes: a live process, or a buffer in a test. */
struct remote {
	/* Fills all of `out` and returns true, or returns false. */
	bool (*read)(const struct remote *self, u64 address, void *out, size_t size);
	pid_t pid;
	int fd;
	void *context;
};

/*
 * This and remote_open() both read /proc/PID/mem. process_vm_readv() would pin the pages, and so
 * make the kernel copy each one that is still shared after a fork. This variant opens the file
 * again for each read.
 */
struct remote remote_of_process(pid_t pid);
/* Keeps the file open for many reads. It stays bound to the process's current address space. */
struct remote remote_open(pid_t pid);
void remote_close(struct remote *remote);

static inline bool remote_read(const struct remote *from, u64 address, void *out, size_t size)
{
	return from->read(from, address, out, size);
}
