/* Reads the mount table for cgroup hierarchies, and turns a cgroup's path into a folder. */
#include "target/cgroup_mounts.h"

#include <dirent.h>

#include "target/proc.h"
#include "target/read_text_file.h"

#define MAX_HIERARCHIES 32

const char *cgroup_path_below(const char *path, const char *ancestor)
{
	size_t length = strcmp(ancestor, "/") ? strlen(ancestor) : 0;

	if (strncmp(path, ancestor, length) != 0 || (path[length] && path[length] != '/'))
		return NULL;
	const char *rest = path + length;

	/* In a cgroup namespace, "/../a" lies outside "/". */
	if (g_str_has_prefix(rest, "/../") || !strcmp(rest, "/.."))
		return NULL;
	return strcmp(rest, "/") ? rest : "";
}

void cgroup_walk(const char *folder, bool (*visit)(const char *folder, void *context),
		 void *context)
{
	GQueue pending = G_QUEUE_INIT;

	for (char *next = g_strdup(folder); next; next = g_queue_pop_head(&pending)) {
		DIR *listing = visit(next, context) ? opendir(next) : NULL;

		for (const struct dirent *entry; listing && (entry = readdir(listing));)
			if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
			    strcmp(entry->d_name, "..") != 0)
				g_queue_push_tail(&pending,
						  g_build_filename(next, entry->d_name, NULL));
		if (listing)
			closedir(listing);
		g_free(next);
	}
}

void cgroup_read_processes(const char *folder, GArray *pids)
{
	g_autofree char *path = g_build_filename(folder, "cgroup.procs", NULL);
	g_autofree char *text = textfile_read(path, NULL);

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		pid_t pid = textfile_number(line, -1);

		if (pid >= 0)
			g_array_append_val(pids, pid);
	}
}

char *hierarchy_path_of_spelling(const struct hierarchy *hierarchy, const char *spelling)
{
	if (!hierarchy->namespace_root)
		return g_strdup(spelling);
	g_autofree char *joined = g_build_filename(hierarchy->namespace_root, spelling, NULL);

	return g_canonicalize_filename(joined, "/");
}

/*
 * Splits a line of a cgroup file, such as "4:memory:/a", in place. Returns the path, and sets
 * `controllers`.
 */
static char *split_line(char *line, char **controllers)
{
	strsep(&line, ":");
	*controllers = strsep(&line, ":");
	if (!line || *line != '/')
		return NULL;
	if (g_str_has_suffix(line, " (deleted)"))
		line[strlen(line) - strlen(" (deleted)")] = '\0';
	return line;
}

char *hierarchy_parse_path(const struct hierarchy *hierarchy, const char *cgroup_file)
{
	g_autofree char *copy = g_strdup(cgroup_file);

	for (char *rest = copy, *line, *controllers; (line = strsep(&rest, "\n"));) {
		const char *spelling = split_line(line, &controllers);

		if (spelling && !strcmp(controllers, hierarchy->controllers))
			return hierarchy_path_of_spelling(hierarchy, spelling);
	}
	return NULL;
}

char *hierarchy_path_of_process(const struct hierarchy *hierarchy, pid_t pid)
{
	pid_t thread = proc_live_thread(pid);
	g_autofree char *text = proc_read_file(thread, "cgroup");
	g_autofree char *path = hierarchy_parse_path(hierarchy, text);

	/* v1 shows a thread that has begun to exit in the root cgroup, where it never was. */
	if (path && !hierarchy_is_v2(hierarchy) && !strcmp(path, "/")) {
		struct proc_identity identity;

		if (proc_read_identity(thread, &identity) || identity.exiting)
			return NULL;
	}
	return g_steal_pointer(&path);
}

char *hierarchy_path_of_folder(const struct hierarchy *hierarchy, const char *folder)
{
	array_for_each(struct cgroup_mount, mount, hierarchy->mounts) {
		const char *rest = cgroup_path_below(folder, mount->point);

		if (rest)
			return g_build_filename(mount->root, rest, NULL);
	}
	return NULL;
}

char *hierarchy_folder(const struct hierarchy *hierarchy, const char *path)
{
	array_for_each(struct cgroup_mount, mount, hierarchy->mounts) {
		const char *rest = cgroup_path_below(path, mount->root);

		if (rest && !strstr(rest, "/../") && !g_str_has_suffix(rest, "/.."))
			return g_build_filename(mount->point, rest, NULL);
	}
	return NULL;
}

static bool list_has(const char *list, const char *item, size_t length)
{
	for (const char *at = list; at; at = strchr(at, ',')) {
		at += *at == ',';
		if (!strncmp(at, item, length) && (!at[length] || at[length] == ','))
			return true;
	}
	return false;
}

/* A line of mountinfo is "id parent device root point options... - type source options". */
static void add_mount(struct hierarchy *hierarchy, const char *line)
{
	const char *tail = strstr(line, hierarchy_is_v2(hierarchy) ? " - cgroup2 " : " - cgroup ");

	if (!tail || (!hierarchy_is_v2(hierarchy) &&
		      !list_has(strrchr(tail, ' ') + 1, hierarchy->controllers,
				strcspn(hierarchy->controllers, ","))))
		return;
	g_auto(GStrv) columns = g_strsplit(line, " ", 6);

	if (g_strv_length(columns) < 6 || columns[3][0] != '/' || columns[4][0] != '/' ||
	    g_str_has_suffix(columns[3], "\\") || g_str_has_suffix(columns[4], "\\"))
		return;
	struct cgroup_mount mount = {g_strcompress(columns[4]), g_strcompress(columns[3])};

	for (guint i = hierarchy->mounts->len; i--;)
		if (!strcmp(g_array_index(hierarchy->mounts, struct cgroup_mount, i).point,
			    mount.point))
			g_array_remove_index(hierarchy->mounts, i);
	g_array_append_val(hierarchy->mounts, mount);
}

/* How far a mount's root lies straight above our cgroup namespace: 2 for "/../..". */
static int levels_above(const char *root)
{
	int levels = 0;

	for (; g_str_has_prefix(root, "/.."); root += 3)
		levels++;
	return *root ? 0 : levels;
}

static int compare_width(const void *a, const void *b)
{
	const struct cgroup_mount *left = a, *right = b;
	int order = COMPARE(levels_above(right->root), levels_above(left->root));

	return order ? order : COMPARE(strlen(left->root), strlen(right->root));
}

struct root_search {
	const struct cgroup_mount *mount;
	const char *own_spelling;
	pid_t self;
	char *found;
};

static bool visit_root_candidate(const char *folder, void *context)
{
	struct root_search *search = context;
	const char *path = folder + strlen(search->mount->point);
	int depth = 0;

	for (const char *at = path; *at; at++)
		depth += *at == '/';
	if (search->found || depth < levels_above(search->mount->root))
		return !search->found;
	g_autofree char *own_folder = g_build_filename(folder, search->own_spelling, NULL);
	g_autoptr(GArray) pids = array_new(pid_t);

	cgroup_read_processes(own_folder, pids);
	array_for_each(pid_t, pid, pids)
		if (*pid == search->self && !search->found)
			search->found = g_strdup(path);
	return false;
}

/*
 * With the host's cgroups mounted into a cgroup namespace, the kernel hides the names between the
 * mount and the namespace behind "..". We recover them by searching for the folder that lists our
 * own pid.
 */
void hierarchy_find_namespace_root(struct hierarchy *hierarchy, const char *own_cgroups, pid_t self)
{
	g_autofree char *own_spelling = hierarchy_parse_path(hierarchy, own_cgroups);
	struct root_search search = {(void *)hierarchy->mounts->data, own_spelling, self, NULL};

	if (!hierarchy->mounts->len || !levels_above(search.mount->root))
		return;
	cgroup_walk(search.mount->point, visit_root_candidate, &search);
	hierarchy->namespace_root = search.found;
	array_for_each(struct cgroup_mount, mount, hierarchy->mounts) {
		g_autofree char *spelling = mount->root;

		mount->root = hierarchy_path_of_spelling(hierarchy, spelling);
	}
}

static void clear_mount(void *element)
{
	struct cgroup_mount *mount = element;

	g_free(mount->point);
	g_free(mount->root);
}

static void free_hierarchy(void *element)
{
	struct hierarchy *hierarchy = element;

	g_free(hierarchy->controllers);
	g_free(hierarchy->namespace_root);
	g_array_unref(hierarchy->mounts);
	g_free(hierarchy);
}

/* Sorts the hierarchy that accounts for memory first: v1's memory controller, or else v2. */
static int rank(const struct hierarchy *hierarchy)
{
	if (list_has(hierarchy->controllers, "memory", strlen("memory")))
		return 0;
	return hierarchy_is_v2(hierarchy) ? 1 : 2;
}

static int compare_rank(const void *a, const void *b)
{
	return rank(*(struct hierarchy *const *)a) - rank(*(struct hierarchy *const *)b);
}

GPtrArray *hierarchies_parse(const char *mountinfo, const char *own_cgroups)
{
	GPtrArray *hierarchies = g_ptr_array_new_with_free_func(free_hierarchy);
	g_auto(GStrv) mount_lines = g_strsplit(mountinfo ? mountinfo : "", "\n", 0);
	g_autofree char *copy = g_strdup(own_cgroups);

	for (char *rest = copy, *line, *controllers; (line = strsep(&rest, "\n"));) {
		if (!split_line(line, &controllers) || hierarchies->len == MAX_HIERARCHIES)
			continue;
		struct hierarchy *hierarchy = g_new0(struct hierarchy, 1);

		hierarchy->controllers = g_strdup(controllers);
		hierarchy->mounts = array_new(struct cgroup_mount);
		g_array_set_clear_func(hierarchy->mounts, clear_mount);
		for (char **mount_line = mount_lines; *mount_line; mount_line++)
			add_mount(hierarchy, *mount_line);
		g_array_sort(hierarchy->mounts, compare_width);
		g_ptr_array_add(hierarchies, hierarchy);
	}
	g_ptr_array_sort(hierarchies, compare_rank);
	return hierarchies;
}

GPtrArray *hierarchies_read(void)
{
	g_autofree char *mountinfo = textfile_read("/proc/self/mountinfo", NULL);
	g_autofree char *own_cgroups = textfile_read("/proc/self/cgroup", NULL);
	GPtrArray *hierarchies = hierarchies_parse(mountinfo, own_cgroups);

	for (guint i = 0; i < hierarchies->len; i++)
		hierarchy_find_namespace_root(hierarchies->pdata[i], own_cgroups, getpid());
	return hierarchies;
}
