/* The names that people know a cgroup by, from its path and from local files. No daemon is asked.
 */
#pragma once

#include "model/snapshot.h"

/* Each string may be NULL. */
struct cgroup_label {
	const char *runtime; /* the container runtime's name, a static string */
	char *container;     /* the id of the innermost container that the cgroup is, or lies in */
	char *pod_uid;
	char *name;
	s64 uid; /* the uid that the cgroup's path contains, or UNKNOWN */
};

/* Fills in the names that can be taken from the cgroup's path alone. */
void cgroup_label_parse(const char *path, struct cgroup_label *out);
/*
 * Adds what the container runtimes' own files under the folder `root` say. Returns whether they
 * gave a name, which they may do only some time after the cgroup appears.
 */
bool cgroup_label_look_up(const char *root, const char *path, struct cgroup_label *label);
void cgroup_label_clear(struct cgroup_label *label);

/*
 * Returns a new string: the user's name from `root`'s /etc/passwd, or else the uid as a number. A
 * directory service such as LDAP is not asked, since it could block us.
 */
char *cgroup_label_user(const char *root, uid_t uid);

/* The folder with the host's files: "/proc/1/root" from a container that can see it, else "/". */
const char *cgroup_label_host_root(void);
