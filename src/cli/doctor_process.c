/* The `doctor` command's checks of one process. */
#include "base/text.h"
#include "cli/doctor.h"
#include "probe/allocators.h"
#include "runtime/cpython/binary.h"
#include "runtime/glibc/arenas.h"
#include "target/cgroups.h"
#include "target/read_as_job_user.h"

struct examination {
	struct checkup *checkup;
	pid_t pid;
	struct proc_maps maps;
	struct plan_options plan_options;
	bool has_allocator, has_python, has_framework, has_driver, is_static;
};

static const char *file_name_of(const struct proc_mapping *mapping)
{
	return strrchr(mapping->path, '/') + 1;
}

static void check_free_lists(struct examination *exam, const struct proc_mapping *mapping)
{
	struct remote remote = remote_of_process(proc_live_thread(exam->pid));

	if (glibc_arenas_find(&remote, &exam->maps, mapping->path))
		checkup_line(exam->checkup, HEALTH_OK, "free lists", "glibc's can be read");
	else
		checkup_line(exam->checkup, HEALTH_ABSENT, "free lists",
			     "glibc's were not found; they exist after the first malloc");
}

static void check_plan(struct examination *exam, const struct proc_mapping *mapping,
		       const struct plan *plan)
{
	bool is_driver = plan->is_driver;
	guint heap_probes = plan->probes[SOURCE_HEAP]->len, other_probes = 0;

	for (int source = 0; source < UPROBE_SOURCE_COUNT; source++)
		other_probes += source == SOURCE_HEAP ? 0 : plan->probes[source]->len;
	if (heap_probes) {
		checkup_line(exam->checkup, HEALTH_OK, "allocator", "%s in %s, %u probes",
			     plan->allocator, file_name_of(mapping), heap_probes);
		if (g_str_equal(plan->allocator, "glibc"))
			check_free_lists(exam, mapping);
	}
	if (other_probes)
		checkup_line(exam->checkup, HEALTH_OK, is_driver ? "CUDA" : "framework",
			     "%s in %s, %u probes", plan->framework, file_name_of(mapping),
			     other_probes);
	for (guint i = 0; i < plan->skipped->len; i++) {
		checkup_line(exam->checkup, HEALTH_LIMITED, "allocator",
			     "%s cannot be probed safely", (char *)plan->skipped->pdata[i]);
		checkup_fix("look for its memory in the pages layer");
	}
	exam->has_allocator |= heap_probes > 0;
	exam->has_driver |= is_driver;
	exam->has_framework |= other_probes && !is_driver;
}

static void check_python(struct examination *exam, const struct proc_mapping *mapping,
			 struct elf_file *elf)
{
	struct cpython *python = cpython_open(elf);

	if (!python)
		return;
	exam->has_python = true;
	if (python->supported) {
		checkup_line(exam->checkup, HEALTH_OK, "Python", "CPython %s in %s",
			     python->version, file_name_of(mapping));
	} else {
		checkup_line(exam->checkup, HEALTH_LIMITED, "Python",
			     "CPython %s is not supported: native stacks only", python->version);
		checkup_fix("use CPython " CPYTHON_VERSIONS);
	}
	cpython_close(python);
}

static void check_file(struct examination *exam, const struct proc_mapping *mapping,
		       bool is_executable)
{
	int fd = guarded_file_open(exam->pid, mapping);
	struct elf_file *elf;

	if (fd == -EPERM || fd == -EACCES) {
		checkup_line(exam->checkup, HEALTH_LIMITED, "binary", "cannot open %s",
			     mapping->path);
		checkup_fix("run with sudo; on NFS or FUSE, let root read the file");
	}
	if (fd < 0 || elf_file_open(fd, &elf))
		return;
	struct plan *plan = plan_open(elf, mapping->path, is_executable, &exam->plan_options);

	if (plan)
		check_plan(exam, mapping, plan);
	plan_unref(plan);
	check_python(exam, mapping, elf);
	exam->is_static |= is_executable && elf_file_is_static(elf);
	elf_file_close(elf);
}

static void check_files(struct examination *exam)
{
	g_autofree char *link = g_strdup_printf("/proc/%d/exe", proc_live_thread(exam->pid));
	g_autofree char *program = g_file_read_link(link, NULL);
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);

	array_for_each(const struct proc_mapping, mapping, exam->maps.mappings) {
		if (!mapping->executable || mapping->path[0] != '/' ||
		    !g_hash_table_add(seen, (char *)mapping->path))
			continue;
		g_autofree char *as_linked =
			g_strconcat(mapping->path, mapping->deleted ? " (deleted)" : "", NULL);

		check_file(exam, mapping, !g_strcmp0(program, as_linked));
	}
}

static void note_what_is_missing(const struct examination *exam)
{
	if (!exam->has_allocator) {
		checkup_line(exam->checkup, HEALTH_LIMITED, "allocator",
			     "no malloc was found: the mmap and pages layers still work");
		checkup_fix(exam->is_static
				    ? "use a build that is not stripped, or one linked dynamically"
				    : "name its allocator with --obj and --symbols-prefix");
	}
	if (!exam->has_python)
		checkup_line(exam->checkup, HEALTH_ABSENT, "Python", "not loaded");
	if (!exam->has_framework)
		checkup_line(exam->checkup, HEALTH_ABSENT, "framework",
			     "no allocator of PyTorch, TensorFlow or JAX is loaded");
	if (!exam->has_driver)
		checkup_line(exam->checkup, HEALTH_ABSENT, "CUDA",
			     "libcuda is not loaded; it is probed if it is loaded later");
}

static void check_owner(struct checkup *checkup, pid_t pid, const struct proc_status *status)
{
	struct cgroups *cgroups = cgroups_open();
	g_autofree char *path = cgroups_path_of(cgroups, pid);
	g_autoptr(Snapshot) snapshot = snapshot_new();
	struct process process = {.pid = pid, .cgroup = path};

	g_array_append_val(snapshot->processes, process);
	cgroups_describe(cgroups, snapshot);
	cgroups_close(cgroups);
	const char *user = snapshot_process(snapshot, pid)->user;

	checkup_line(checkup, HEALTH_OK, "program", "%s, run by %s, %s resident", status->comm,
		     user ? user : "an unknown user", format_size(status->rss_bytes).text);
	array_for_each(const struct cgroup, cgroup, snapshot->cgroups) {
		g_autoptr(GString) text = g_string_new(cgroup->path);

		if (cgroup->name)
			g_string_append_printf(text, " (%s)", cgroup->name);
		if (cgroup->limit_bytes != UNKNOWN)
			g_string_append_printf(text, ", limited to %s",
					       format_size(cgroup->limit_bytes).text);
		checkup_line(checkup, HEALTH_OK, "cgroup", "%s", text->str);
	}
}

void doctor_check_process(struct checkup *checkup, pid_t pid)
{
	struct examination exam = {.checkup = checkup, .pid = pid};
	struct proc_status status = {0};
	int error = proc_read_status(pid, &status);

	if (!error)
		error = proc_read_maps(pid, &exam.maps);
	if (error) {
		checkup_line(checkup, HEALTH_BROKEN, "program", "cannot be read: %s",
			     g_strerror(-error));
		checkup_fix(error == -ESRCH ? "give the pid of a process that still runs"
					    : "run with sudo");
		return;
	}
	exam.plan_options.return_probes = !(status.seccomp_mode && checkup->avoid_return_probes);
	check_owner(checkup, pid, &status);
	check_files(&exam);
	note_what_is_missing(&exam);
	proc_maps_clear(&exam.maps);
}
