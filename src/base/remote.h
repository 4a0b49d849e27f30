/* Reading another process's memory. Nothing here can write to it or stop it. */
#pragma once

#include "base/base.h"

/* A source of a target's bytes: a live process, or a buffer in a test. */
struct remote {
	/* Fills all of `out` and returns true, or returns false. */
	bool (*read)(const struct remote *self, u64 address, void *out, size_t size);
	pid_t pid;
	void *context;
};

struct remote remote_of_process(pid_t pid);

static inline bool remote_read(const struct remote *from, u64 address, void *out, size_t size)
{
	return from->read(from, address, out, size);
}
