/* Finds the cgroup that the user named. Both search functions log the reason if they fail. */
#pragma once

#include "target/cgroup_mounts.h"

struct found_cgroup {
	const struct hierarchy *hierarchy;
	char *path, *folder;
};

/* `name` is a folder under a cgroup mount, or a path or a whole line of /proc/PID/cgroup. */
int cgroup_find(const GPtrArray *hierarchies, const char *name, struct found_cgroup *out);
/*
 * `name` is a prefix of a container's id, or its whole name as given by the runtime's files under
 * `host_root`.
 */
int cgroup_find_container(const GPtrArray *hierarchies, const char *host_root, const char *name,
			  struct found_cgroup *out);
void found_cgroup_clear(struct found_cgroup *found);

/*
 * Returns a new array of pid_t: the processes in the cgroup and below it, with 0 for those in
 * another pid namespace.
 */
GArray *found_cgroup_processes(const struct found_cgroup *found);
