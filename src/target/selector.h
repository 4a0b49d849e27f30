/* Which processes the user asked for. */
#pragma once

#include "base/base.h"

enum target_kind {
	TARGET_NONE,
	TARGET_PID,
	TARGET_COMMAND,
	TARGET_CGROUP,
	TARGET_CONTAINER,
	TARGET_ALL,
};

struct target_options {
	enum target_kind kind;
	pid_t pid;
	GArray *more_pids;    /* pid_t: the further pids, if several were given; or NULL */
	GPtrArray *own_names; /* const char *: the values of --own; or NULL */
	bool no_children;
	char **argv;      /* the command to start */
	const char *name; /* the cgroup's path, or a prefix of the container's id */
};

/* The pid with this index among those that were given, or 0 past the last. */
pid_t target_pid_at(const struct target_options *options, u32 index);

struct selector;

/* Checks the target and logs what is wrong with it. For a command, `pid` must be set by now. */
int selector_open(const struct target_options *options, struct selector **out);
void selector_close(struct selector *selector);

/*
 * Returns a new array of pid_t: the live processes of the target, parents before their children. It
 * never includes this process, a kernel thread or a zombie. The target of a pid or a command
 * includes its descendants.
 */
GArray *selector_members(struct selector *selector);
/* Whether `pid` is now in the target cgroup, container or machine. True for other targets. */
bool selector_contains(struct selector *selector, pid_t pid);
/* Whether the target's cgroup has been removed, so that no process can join it. Logs that once. */
bool selector_is_gone(struct selector *selector);
