/* Finds a cgroup by its path, or by a container's id or name. */
#include "target/cgroup_find.h"

#include <stdlib.h>

#include "base/log.h"
#include "target/cgroup_label.h"

#define MAX_LISTED_CANDIDATES 8
#define SHORT_ID_LENGTH 12

void found_cgroup_clear(struct found_cgroup *found)
{
	g_free(found->path);
	g_free(found->folder);
	*found = (struct found_cgroup){0};
}

static bool visit_for_processes(const char *folder, void *pids)
{
	cgroup_read_processes(folder, pids);
	return true;
}

GArray *found_cgroup_processes(const struct found_cgroup *found)
{
	GArray *pids = array_new(pid_t);

	cgroup_walk(found->folder, visit_for_processes, pids);
	return pids;
}

static bool try_path(const struct hierarchy *hierarchy, const char *path, struct found_cgroup *out)
{
	g_autofree char *folder = path ? hierarchy_folder(hierarchy, path) : NULL;

	if (!folder || !g_file_test(folder, G_FILE_TEST_IS_DIR))
		return false;
	g_autofree char *clean = g_canonicalize_filename(folder, "/");

	*out = (struct found_cgroup){hierarchy, hierarchy_path_of_folder(hierarchy, clean),
				     g_strdup(clean)};
	return true;
}

static bool try_folder(const GPtrArray *hierarchies, const char *name, struct found_cgroup *out)
{
	g_autofree char *folder = realpath(name, NULL);

	for (guint i = 0; folder && i < hierarchies->len; i++) {
		g_autofree char *path = hierarchy_path_of_folder(hierarchies->pdata[i], folder);

		if (try_path(hierarchies->pdata[i], path, out))
			return true;
	}
	return false;
}

static bool try_spelling(const struct hierarchy *hierarchy, const char *name,
			 struct found_cgroup *out)
{
	g_autofree char *from_line = hierarchy_parse_path(hierarchy, name);
	/* Accept a cgroup v2 path such as /sys/fs/cgroup/NAME on a machine that has v1, too. */
	const char *below_mount = cgroup_path_below(name, "/sys/fs/cgroup");
	g_autofree char *as_on_host = g_build_filename("/", below_mount ? below_mount : name, NULL);
	g_autofree char *as_here = hierarchy_path_of_spelling(hierarchy, as_on_host);

	return try_path(hierarchy, from_line, out) || try_path(hierarchy, as_here, out) ||
	       try_path(hierarchy, as_on_host, out);
}

static int check_mounted(const GPtrArray *hierarchies)
{
	for (guint i = 0; i < hierarchies->len; i++)
		if (((struct hierarchy *)hierarchies->pdata[i])->mounts->len)
			return 0;
	return log_error(-ENOENT, "no cgroup file system is mounted; mount one at /sys/fs/cgroup "
				  "(in a container, the host's)");
}

int cgroup_find(const GPtrArray *hierarchies, const char *name, struct found_cgroup *out)
{
	*out = (struct found_cgroup){0};
	if (check_mounted(hierarchies))
		return -ENOENT;
	if (!*name)
		return log_error(-EINVAL, "the cgroup's path is empty; see /proc/PID/cgroup");
	if (try_folder(hierarchies, name, out))
		return 0;
	/* Several v1 hierarchies may have the path: take the first in which it has members. */
	for (guint i = 0; i < hierarchies->len; i++) {
		struct found_cgroup found;

		if (!try_spelling(hierarchies->pdata[i], name, &found))
			continue;
		g_autoptr(GArray) pids = found_cgroup_processes(&found);

		if (out->folder && !pids->len) {
			found_cgroup_clear(&found);
			continue;
		}
		found_cgroup_clear(out);
		*out = found;
		if (pids->len)
			break;
	}
	if (out->folder)
		return 0;
	return log_error(-ENOENT,
			 "no such cgroup: %s; give a folder under /sys/fs/cgroup, or a path from "
			 "/proc/PID/cgroup",
			 name);
}

struct cgroup_candidate {
	char *path;
	struct cgroup_label label;
};

struct container_search {
	const struct hierarchy *hierarchy;
	const char *host_root;
	GArray *containers; /* struct cgroup_candidate */
};

static void clear_candidate(void *element)
{
	struct cgroup_candidate *candidate = element;

	g_free(candidate->path);
	cgroup_label_clear(&candidate->label);
}

/* Parents come first, so the cgroup that is kept for a container is its outermost one. */
static bool visit_for_containers(const char *folder, void *context)
{
	struct container_search *search = context;
	struct cgroup_candidate found = {
		.path = hierarchy_path_of_folder(search->hierarchy, folder)};

	cgroup_label_parse(found.path, &found.label);
	cgroup_label_look_up(search->host_root, found.path, &found.label);
	bool is_new = found.label.container;

	array_for_each(struct cgroup_candidate, known, search->containers)
		is_new = is_new && strcmp(known->label.container, found.label.container) != 0;
	if (is_new)
		g_array_append_val(search->containers, found);
	else
		clear_candidate(&found);
	return true;
}

static bool is_called(const struct cgroup_candidate *candidate, const char *name)
{
	return !strcmp(candidate->label.container, name) || !g_strcmp0(candidate->label.name, name);
}

/* Keeps the containers that match `name`. An exact id or name takes precedence over a prefix. */
static void keep_matches(GArray *containers, const char *name)
{
	bool exact = false;

	array_for_each(struct cgroup_candidate, candidate, containers)
		exact |= is_called(candidate, name);
	for (guint i = containers->len; i--;) {
		const struct cgroup_candidate *candidate =
			&g_array_index(containers, struct cgroup_candidate, i);

		if (!(exact ? is_called(candidate, name)
			    : g_str_has_prefix(candidate->label.container, name)))
			g_array_remove_index(containers, i);
	}
}

static int report_ambiguity(const GArray *containers, const char *name)
{
	g_autoptr(GString) list = g_string_new(NULL);
	guint listed = MIN(containers->len, MAX_LISTED_CANDIDATES);
	size_t shown = SHORT_ID_LENGTH;

	/* Show enough of each container id to tell it from the others. */
	array_for_each(struct cgroup_candidate, a, containers)
		for (const struct cgroup_candidate *b = (void *)containers->data; b < a; b++)
			while (!strncmp(a->label.container, b->label.container, shown))
				shown++;
	for (guint i = 0; i < listed; i++) {
		const struct cgroup_label *label =
			&g_array_index(containers, struct cgroup_candidate, i).label;

		g_string_append_printf(list, "%s%.*s", i ? ", " : "", (int)shown, label->container);
		if (label->name && strcmp(label->name, label->container) != 0)
			g_string_append_printf(list, " (%s)", label->name);
	}
	return log_error(-EINVAL, "container %s is ambiguous: %u match, %s%s; give more of the id",
			 name, containers->len, list->str, listed < containers->len ? ", ..." : "");
}

int cgroup_find_container(const GPtrArray *hierarchies, const char *host_root, const char *name,
			  struct found_cgroup *out)
{
	/* kubectl shows ids as "containerd://ID". */
	const char *id = strstr(name, "://") ? strstr(name, "://") + strlen("://") : name;

	*out = (struct found_cgroup){0};
	if (check_mounted(hierarchies))
		return -ENOENT;
	for (guint i = 0; *id && i < hierarchies->len; i++) {
		const struct hierarchy *hierarchy = hierarchies->pdata[i];
		g_autoptr(GArray) containers = array_new(struct cgroup_candidate);
		struct container_search search = {hierarchy, host_root, containers};

		g_array_set_clear_func(containers, clear_candidate);
		array_for_each(struct cgroup_mount, mount, hierarchy->mounts)
			cgroup_walk(mount->point, visit_for_containers, &search);
		keep_matches(containers, id);
		if (containers->len > 1)
			return report_ambiguity(containers, id);
		if (containers->len &&
		    try_path(hierarchy, g_array_index(containers, struct cgroup_candidate, 0).path,
			     out))
			return 0;
	}
	return log_error(-ENOENT,
			 "no such container: %s; check that it is running (docker ps, podman ps, "
			 "crictl ps), or give its cgroup with --cgroup",
			 name);
}
