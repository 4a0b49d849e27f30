/*
 * Where cgroups are in the file system. A "path" names a cgroup within its hierarchy, from the
 * highest cgroup that is mounted here, even if that lies above our own cgroup namespace.
 */
#pragma once

#include "base/base.h"

struct cgroup_mount {
	char *point;
	char *root; /* the path of the cgroup at `point` */
};

struct hierarchy {
	char *controllers;    /* as in /proc/PID/cgroup: "memory", "cpu,cpuacct"; "" for v2 */
	char *namespace_root; /* the path that /proc/PID/cgroup shows as "/"; NULL if that is "/" */
	GArray *mounts;       /* struct cgroup_mount; may be empty */
};

/* An array of struct hierarchy *, with the one that accounts for memory first. May be empty. */
GPtrArray *hierarchies_read(void);
/* The two steps of hierarchies_read(), given the mountinfo and cgroup file of process `self`. */
GPtrArray *hierarchies_parse(const char *mountinfo, const char *own_cgroups);
void hierarchy_find_namespace_root(struct hierarchy *hierarchy, const char *own_cgroups,
				   pid_t self);

static inline bool hierarchy_is_v2(const struct hierarchy *hierarchy)
{
	return !*hierarchy->controllers;
}

/* The functions below return a string to be freed, or NULL. */

/* The path that a process's cgroup file gives for this hierarchy. */
char *hierarchy_parse_path(const struct hierarchy *hierarchy, const char *cgroup_file);
char *hierarchy_path_of_process(const struct hierarchy *hierarchy, pid_t pid);
/* Converts a cgroup's name as /proc/PID/cgroup shows it to its path in the hierarchy. */
char *hierarchy_path_of_spelling(const struct hierarchy *hierarchy, const char *spelling);
/* Returns the cgroup path for a folder, if the folder is under one of this hierarchy's mounts. */
char *hierarchy_path_of_folder(const struct hierarchy *hierarchy, const char *folder);
/* Returns the folder for a cgroup path, existing or not, if a mount covers that path. */
char *hierarchy_folder(const struct hierarchy *hierarchy, const char *path);

/* What is left of `path` below `ancestor`, "" or "/more"; NULL if it is not within it. */
const char *cgroup_path_below(const char *path, const char *ancestor);

/* Calls `visit` on a cgroup's folder, then on those below it for as long as it returns true. */
void cgroup_walk(const char *folder, bool (*visit)(const char *folder, void *context),
		 void *context);
/* Appends the pid_t of each process in one folder; 0 for one outside our pid namespace. */
void cgroup_read_processes(const char *folder, GArray *pids);
