/* Recognises the paths that container runtimes, Slurm and systemd give their cgroups. */
#include "target/cgroup_label.h"

#include "target/read_text_file.h"

#define CONTAINER_ID_LENGTH 64
#define POD_UID_MIN_LENGTH 32

/* A container's cgroup is PREFIX-ID.scope under systemd, and otherwise PREFIX-ID or PARENT/ID. */
static const struct {
	const char *prefix, *parent, *runtime;
} container_cgroups[] = {
	{"docker-", "docker", "docker"},
	{"libpod-", "libpod_parent", "podman"},
	{"crio-", "crio", "cri-o"},
	{"cri-containerd-", "k8s.io", "containerd"},
	{"nerdctl-", "default", "containerd"},
	{"runc-", "runc", "runc"},
};

static void replace(char **field, char *value)
{
	g_free(*field);
	*field = value;
}

static const char *after(const char *text, const char *prefix)
{
	return g_str_has_prefix(text, prefix) ? text + strlen(prefix) : NULL;
}

static bool is_container_id(const char *text)
{
	return text && strspn(text, "0123456789abcdef") == CONTAINER_ID_LENGTH &&
	       (!text[CONTAINER_ID_LENGTH] || !strcmp(text + CONTAINER_ID_LENGTH, ".scope"));
}

static void set_container(struct cgroup_label *label, const char *runtime, char *id)
{
	replace(&label->container, id);
	replace(&label->name, NULL);
	label->runtime = runtime;
}

static bool parse_container(const char *parent, const char *part, struct cgroup_label *label)
{
	/* containerd's systemd-style names without systemd are "SLICE:cri-containerd:ID". */
	const char *id = strrchr(part, ':') ? strrchr(part, ':') + 1 : part, *runtime = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(container_cgroups); i++) {
		const char *rest = after(part, container_cgroups[i].prefix);

		if (is_container_id(rest)) {
			id = rest;
			runtime = container_cgroups[i].runtime;
			break;
		}
		if (!strcmp(parent, container_cgroups[i].parent))
			runtime = container_cgroups[i].runtime;
	}
	if (is_container_id(id)) {
		set_container(label, runtime, g_strndup(id, CONTAINER_ID_LENGTH));
		return true;
	}
	if ((id = after(part, "lxc.payload.")) && *id) {
		set_container(label, "lxc", g_strdup(id));
		label->name = g_strdup(id);
		return true;
	}
	return false;
}

/*
 * Parses a pod's cgroup name: "podUID", or under systemd "kubepods-burstable-podUID.slice" with
 * underscores in the UID.
 */
static void parse_pod(const char *part, struct cgroup_label *label)
{
	const char *marker = strstr(part, "kubepods") ? g_strrstr(part, "-pod") : NULL;
	const char *uid = marker ? marker + strlen("-pod") : after(part, "pod");
	size_t length = uid ? strspn(uid, "0123456789abcdef-_") : 0;

	if (length < POD_UID_MIN_LENGTH)
		return;
	set_container(label, "kubernetes", NULL);
	replace(&label->pod_uid, g_strdelimit(g_strndup(uid, length), "_", '-'));
}

/* systemd writes other characters than letters and digits as \xNN. */
static char *unit_name(const char *part)
{
	GString *name = g_string_new(NULL);

	for (const char *at = part; *at; at++) {
		bool escaped = at[0] == '\\' && at[1] == 'x' && g_ascii_isxdigit(at[2]) &&
			       g_ascii_isxdigit(at[3]);

		g_string_append_c(name, escaped ? g_ascii_xdigit_value(at[2]) << 4 |
							  g_ascii_xdigit_value(at[3])
						: *at);
		at += escaped ? 3 : 0;
	}
	return g_string_free(name, FALSE);
}

/*
 * From Slurm 26.05, a job's cgroup is named by its unique id: "s" and 13 Crockford base-32 digits.
 */
static bool is_slurm_id(const char *part)
{
	return part[0] == 's' && strlen(part) == 14 &&
	       strspn(part + 1, "0123456789ABCDEFGHJKMNPQRSTVWXYZ") == 13;
}

/* Labels a cgroup that is outside any container, from one component of its path. */
static void parse_host_part(const char *part, bool under_slurm, struct cgroup_label *label)
{
	const char *user = after(part, under_slurm ? "uid_" : "user-");
	s64 job = under_slurm ? textfile_number(after(part, "job_"), UNKNOWN) : UNKNOWN;

	label->uid = textfile_number(user, label->uid);
	if (job != UNKNOWN) {
		label->runtime = "slurm";
		replace(&label->name, g_strdup_printf("job %" PRId64, job));
	} else if (under_slurm && is_slurm_id(part)) {
		label->runtime = "slurm";
		replace(&label->name, g_strconcat("job ", part, NULL));
	} else if (g_str_has_suffix(part, ".service") || g_str_has_suffix(part, ".scope")) {
		label->runtime = "systemd";
		replace(&label->name, unit_name(part));
	}
}

void cgroup_label_parse(const char *path, struct cgroup_label *out)
{
	g_autofree char *copy = g_strdup(path);
	const char *parent = "";
	bool under_slurm = false;

	*out = (struct cgroup_label){.uid = UNKNOWN};
	for (char *rest = copy, *part; (part = strsep(&rest, "/")); parent = part) {
		parse_pod(part, out);
		if (!parse_container(parent, part, out) && !out->container && !out->pod_uid)
			parse_host_part(part, under_slurm, out);
		under_slurm |= strstr(part, "slurm") != NULL;
	}
	if (out->pod_uid) {
		out->runtime = "kubernetes";
		replace(&out->name, g_strdup_printf("pod %.8s", out->pod_uid));
	}
}

void cgroup_label_clear(struct cgroup_label *label)
{
	g_free(label->container);
	g_free(label->pod_uid);
	g_free(label->name);
	*label = (struct cgroup_label){.uid = UNKNOWN};
}
