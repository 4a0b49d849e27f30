/* Puts the probes that were planned for one binary into one process. */
#pragma once

#include "probe/allocators.h"
#include "probe/bpf_object.h"

/* Takes ownership of a new link. Returns false if no more links are wanted. */
typedef bool link_receiver(int link_fd, bool is_extra, void *context);

/*
 * `thread` is `pid`, or a live thread if the main one has exited. Takes tens of milliseconds. Stops
 * at the first error, and returns it.
 */
int attach_plan(const struct kernel *kernel, pid_t pid, pid_t thread, const struct plan *plan,
		enum source source, link_receiver *receive, void *context);
