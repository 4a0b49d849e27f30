/* Uprobe links, by whichever way the kernel offers, and closing many of them at once. */
#pragma once

#include "base/base.h"

struct bpf_program;

/* Attach types that libbpf 1.1 has no names for. */
#define ATTACH_UPROBE_MULTI 48
#define ATTACH_UPROBE_SESSION 57

struct link_request {
	const struct bpf_program *program;
	int file_fd;
	pid_t pid;
	bool at_return;
	u32 count;
	const u64 *offsets, *cookies;
};

/* Whether one link of this program can hold several probes. If not, `count` must be 1. */
bool link_takes_many(const struct bpf_program *program);
/* Returns a descriptor; closing it removes the probes. */
int link_open(const struct link_request *request);
/* Like link_open(), for a program whose section names a tracepoint or a kernel function. */
int link_open_tracing(const struct bpf_program *program);
/* Like link_open(), for a breakpoint with no program, in the address space of `thread`. */
int breakpoint_open(int file_fd, u64 offset, pid_t thread);

/*
 * Closes descriptors on a thread pool. Each close blocks for tens of milliseconds, and those waits
 * can overlap.
 */
struct closer;

struct closer *closer_open(void);
/*
 * Queues `fd` for closing. `pending`, if not NULL, is atomically incremented here and decremented
 * once `fd` is closed.
 */
void closer_add(struct closer *closer, int fd, int *pending);
/* Registers `release` to be called after `fd` is closed and before `pending` is decremented. */
void closer_follow(struct closer *closer, int fd, GDestroyNotify release, void *data);
/* Registers `release` to be called in closer_close(), once everything has been closed. */
void closer_own(struct closer *closer, GDestroyNotify release, void *data);
/* Waits until every queued descriptor is closed. */
void closer_close(struct closer *closer);
