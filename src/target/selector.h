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
	GArray *more_pids;    /* pid_t: the others, if several were given; or NULL */
	GPtrArray *own_names; /* const char *: the values of --own; or NULL */
	bool no_children;
	char **argv;      /* of the command */
	const char *name; /* the cgroup's path, or a prefix of the container's id */
};

/* The pid with this index among those that were given, or 0 past the last. */
pid_t target_pid_at(const struct target_options *options, u32 index);

struct selector;

/* Checks the target and logs what is wrong with it. For a command, `pid` must be set by now. */
int selector_open(const struct target_options *options, struct selector **out);
void selector_close(struct selector *selector);

/*
 * A new array of pid_t: the live members, parents before their children. Never this process,
 * a kernel thread or a zombie. For pids or a command: those and their descendants.
 */
GArray *selector_members(struct selector *selector);
/* For a cgroup, a container or the machine: whether `pid` belongs now. Otherwise true. */
bool selector_contains(struct selector *selector, pid_t pid);
/* Whether the cgroup has been removed, so that no member can come. Logs that once. */
bool selector_is_gone(struct selector *selector);
