/*
 * Looks up container, pod and user names in local files, such as those of container runtimes. Its
 * functions are declared in cgroup_label.h.
 */
#include <json.h>
#include <sys/stat.h>

#include "target/cgroup_label.h"
#include "target/cgroup_mounts.h"
#include "target/read_text_file.h"

#define MAX_FOLDER_ENTRIES 4096

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

enum passwd_column {
	PASSWD_NAME = 0,
	PASSWD_UID = 2,
	PASSWD_HOME = 5,
};

static char *passwd_column(const char *root, s64 uid, enum passwd_column wanted)
{
	g_autofree char *path = g_build_filename(root, "etc/passwd", NULL);
	g_autofree char *text = textfile_read_untrusted(path);

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		g_auto(GStrv) columns = g_strsplit(line, ":", PASSWD_HOME + 2);

		if (g_strv_length(columns) > PASSWD_HOME &&
		    textfile_number(columns[PASSWD_UID], UNKNOWN) == uid)
			return g_strdup(columns[wanted]);
	}
	return NULL;
}

char *cgroup_label_user(const char *root, uid_t uid)
{
	char *name = passwd_column(root, uid, PASSWD_NAME);

	return name ? name : g_strdup_printf("%u", uid);
}

const char *cgroup_label_host_root(void)
{
	struct stat ours, first;

	if (stat("/", &ours) || stat("/proc/1/root/etc/..", &first) ||
	    (ours.st_dev == first.st_dev && ours.st_ino == first.st_ino))
		return "/";
	return "/proc/1/root";
}

static G_GNUC_PRINTF(1, 2) json_object *read_json(const char *path_format, ...)
{
	va_list arguments;

	va_start(arguments, path_format);
	g_autofree char *path = g_strdup_vprintf(path_format, arguments);
	va_end(arguments);
	g_autofree char *text = textfile_read_untrusted(path);

	return text ? json_tokener_parse(text) : NULL;
}

static json_object *member(json_object *object, const char *key)
{
	json_object *value = NULL;

	json_object_object_get_ex(object, key, &value);
	return value;
}

static const char *string_of(json_object *value)
{
	return json_object_is_type(value, json_type_string) && json_object_get_string_len(value)
		       ? json_object_get_string(value)
		       : NULL;
}

static size_t length_of(json_object *value)
{
	return json_object_is_type(value, json_type_array) ? json_object_array_length(value) : 0;
}

static GPtrArray *list_folder(const char *root, const char *folder)
{
	g_autofree char *path = g_build_filename(root, folder, NULL);
	g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);
	GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

	for (const char *name;
	     listing && names->len < MAX_FOLDER_ENTRIES && (name = g_dir_read_name(listing));)
		g_ptr_array_add(names, g_strdup(name));
	return names;
}

static bool set_name(struct cgroup_label *label, const char *runtime, const char *name)
{
	if (!name)
		return false;
	g_free(label->name);
	label->name = g_strndup(name, MIN(strlen(name), 255));
	if (!label->pod_uid)
		label->runtime = runtime;
	return true;
}

static bool set_pod(struct cgroup_label *label, const char *namespace, const char *pod,
		    const char *container)
{
	if (!namespace || !pod)
		return false;
	g_autofree char *name = g_strjoin("/", namespace, pod, container, NULL);

	return set_name(label, "kubernetes", name);
}

/* The labels of Docker and CRI-O, or the annotations of containerd. */
static bool from_annotations(json_object *map, struct cgroup_label *label)
{
	return set_pod(label, string_of(member(map, "io.kubernetes.pod.namespace")),
		       string_of(member(map, "io.kubernetes.pod.name")),
		       string_of(member(map, "io.kubernetes.container.name"))) ||
	       set_pod(label, string_of(member(map, "io.kubernetes.cri.sandbox-namespace")),
		       string_of(member(map, "io.kubernetes.cri.sandbox-name")),
		       string_of(member(map, "io.kubernetes.cri.container-name"))) ||
	       set_name(label, "containerd", string_of(member(map, "nerdctl/name")));
}

static bool from_docker(const char *root, const char *data, struct cgroup_label *label)
{
	g_autoptr(json_object) config =
		read_json("%s/%s/containers/%s/config.v2.json", root, data, label->container);
	const char *name = string_of(member(config, "Name"));

	return from_annotations(member(member(config, "Config"), "Labels"), label) ||
	       set_name(label, "docker", name && *name == '/' ? name + 1 : name);
}

static bool from_system_docker(const char *root, struct cgroup_label *label)
{
	g_autoptr(json_object) settings = read_json("%s/etc/docker/daemon.json", root);
	const char *data = string_of(member(settings, "data-root"));

	return from_docker(root, data ? data : "var/lib/docker", label) ||
	       from_docker(root, "var/snap/docker/common/var-lib-docker", label);
}

static bool from_containerd(const char *root, const char *state, struct cgroup_label *label)
{
	g_autofree char *tasks = g_build_filename(state, "io.containerd.runtime.v2.task", NULL);
	g_autoptr(GPtrArray) namespaces = list_folder(root, tasks);

	for (guint i = 0; i < namespaces->len; i++) {
		g_autoptr(json_object) config =
			read_json("%s/%s/%s/%s/config.json", root, tasks,
				  (char *)namespaces->pdata[i], label->container);

		if (from_annotations(member(config, "annotations"), label))
			return true;
	}
	return false;
}

static bool from_crio(const char *root, struct cgroup_label *label)
{
	g_autoptr(json_object) config =
		read_json("%s/run/containers/storage/overlay-containers/%s/userdata/config.json",
			  root, label->container);

	return from_annotations(member(config, "annotations"), label);
}

static bool from_podman(const char *root, const char *data, struct cgroup_label *label)
{
	/* volatile-containers.json lists the containers that were started with --rm. */
	static const char *const lists[] = {"containers.json", "volatile-containers.json"};

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
		g_autoptr(json_object) list = read_json(
			"%s/%s/containers/storage/overlay-containers/%s", root, data, lists[i]);

		for (size_t j = 0; j < length_of(list); j++) {
			json_object *entry = json_object_array_get_idx(list, j);
			json_object *names = member(entry, "names");

			if (length_of(names) &&
			    !g_strcmp0(string_of(member(entry, "id")), label->container))
				return set_name(label, "podman",
						string_of(json_object_array_get_idx(names, 0)));
		}
	}
	return false;
}

static bool from_rootless(const char *root, struct cgroup_label *label)
{
	g_autofree char *home =
		label->uid == UNKNOWN ? NULL : passwd_column(root, label->uid, PASSWD_HOME);

	if (!home)
		return false;
	g_autofree char *data = g_build_filename(home, ".local/share", NULL);
	g_autofree char *docker = g_build_filename(data, "docker", NULL);

	return from_podman(root, data, label) || from_docker(root, docker, label);
}

/* Whatever the runtime, the kubelet keeps a pod's logs in NAMESPACE_POD_UID. */
static bool from_kubelet(const char *root, struct cgroup_label *label)
{
	g_autoptr(GPtrArray) pods = list_folder(root, "var/log/pods");

	for (guint i = 0; i < pods->len; i++) {
		g_auto(GStrv) parts = g_strsplit(pods->pdata[i], "_", 3);

		if (g_strv_length(parts) == 3 && !strcmp(parts[2], label->pod_uid))
			return set_pod(label, parts[0], parts[1], NULL);
	}
	return false;
}

/* Plain runc lets a container have any id and any cgroup, and notes both in its state. */
static bool from_runc(const char *root, const char *path, struct cgroup_label *label)
{
	g_autoptr(GPtrArray) ids = list_folder(root, "run/runc");

	for (guint i = 0; i < ids->len; i++) {
		const char *id = ids->pdata[i];

		if (!strstr(path, id))
			continue;
		g_autoptr(json_object) state = read_json("%s/run/runc/%s/state.json", root, id);
		json_object *folders = member(state, "cgroup_paths");
		const char *v1_folder = string_of(member(folders, "memory"));
		const char *folder = v1_folder ? v1_folder : string_of(member(folders, ""));
		const char *own =
			folder ? cgroup_path_below(folder, v1_folder ? "/sys/fs/cgroup/memory"
								     : "/sys/fs/cgroup")
			       : NULL;

		if (own && *own && cgroup_path_below(path, own)) {
			label->container = g_strdup(id);
			return set_name(label, "runc", id);
		}
	}
	return false;
}

bool cgroup_label_look_up(const char *root, const char *path, struct cgroup_label *label)
{
	if (label->container &&
	    (from_system_docker(root, label) || from_containerd(root, "run/containerd", label) ||
	     from_containerd(root, "run/k3s/containerd", label) || from_crio(root, label) ||
	     from_podman(root, "var/lib", label) || from_rootless(root, label)))
		return true;
	if (label->pod_uid)
		return from_kubelet(root, label);
	return !label->container && from_runc(root, path, label);
}
