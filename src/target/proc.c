/* Opens and reads a process's files in /proc. */
#include "target/proc.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "target/read_text_file.h"

#define OVERCOMMIT_NEVER 2

static char *read_entry(pid_t pid, const char *name, size_t *size)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	char *text = textfile_read(path, size);

	if (!text && errno == ENOENT)
		errno = ESRCH;
	return text;
}

char *proc_read_file(pid_t pid, const char *name)
{
	return read_entry(pid, name, NULL);
}

int proc_read_identity(pid_t pid, struct proc_identity *out)
{
	g_autofree char *text = proc_read_file(pid, "stat");

	return text ? proc_parse_identity(text, out) : -errno;
}

double proc_age_s(pid_t pid)
{
	struct proc_identity identity = {0};

	if (proc_read_identity(pid, &identity))
		return UNKNOWN;
	double start_s = (double)identity.start_ticks / (double)sysconf(_SC_CLK_TCK);

	return MAX((double)clock_ns(CLOCK_BOOTTIME) / NS_PER_S - start_s, 0);
}

static bool has_exited(pid_t thread)
{
	struct proc_identity identity = {0};

	return proc_read_identity(thread, &identity) || identity.main_thread_exited;
}

pid_t proc_find_thread(pid_t pid, bool (*accept)(pid_t thread, void *context), void *context)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
	g_autoptr(GDir) threads = g_dir_open(path, 0, NULL);

	for (const char *name; threads && (name = g_dir_read_name(threads));) {
		pid_t thread = textfile_number(name, pid);

		if (accept(thread, context))
			return thread;
	}
	return 0;
}

static bool is_live(pid_t thread, void *unused G_GNUC_UNUSED)
{
	return !has_exited(thread);
}

pid_t proc_live_thread(pid_t pid)
{
	return has_exited(pid) ? proc_find_thread(pid, is_live, NULL) ?: pid : pid;
}

int proc_read_waited_ns(pid_t pid, pid_t thread, u64 *out)
{
	g_autofree char *name = g_strdup_printf("task/%d/schedstat", thread);
	g_autofree char *text = proc_read_file(pid, name);

	if (!text)
		return -errno;
	const char *second = strchr(text, ' ');

	*out = second ? g_ascii_strtoull(second, NULL, 10) : 0;
	return second ? 0 : -EINVAL;
}

/*
 * Reads a /proc file that describes the address space. Such a file fails or is empty once the main
 * thread has exited, so this then tries a live thread.
 */
static char *read_memory_entry(pid_t pid, const char *name, size_t *size)
{
	char *text = read_entry(pid, name, size);

	if (text ? *text : errno != ESRCH)
		return text;
	g_free(text);
	return read_entry(proc_live_thread(pid), name, size);
}

static int read_thread_status(pid_t thread, struct proc_status *out)
{
	g_autofree char *text = proc_read_file(thread, "status");
	int error = text ? proc_parse_status(text, out) : -errno;

	if (!error)
		out->live_thread = thread;
	return error;
}

int proc_read_status(pid_t pid, struct proc_status *out)
{
	int error = read_thread_status(pid, out);
	struct proc_status live;

	if (!error && out->state == 'Z' && out->threads > 1 &&
	    !read_thread_status(proc_live_thread(pid), &live)) {
		memcpy(live.comm, out->comm, sizeof(live.comm));
		*out = live;
	}
	return error;
}

void proc_sizes_open(struct proc_sizes *sizes, pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/statm", pid);

	*sizes = (struct proc_sizes){.fd = open(path, O_RDONLY | O_CLOEXEC)};
}

void proc_sizes_close(struct proc_sizes *sizes)
{
	close_fd(&sizes->fd);
}

bool proc_sizes_are_unchanged(struct proc_sizes *sizes)
{
	char text[sizeof(sizes->text)] = "";
	/* A thread that has exited shows only zeros. */
	bool is_same = pread(sizes->fd, text, sizeof(text) - 1, 0) > 0 && text[0] != '0' &&
		       g_str_equal(text, sizes->text);

	memcpy(sizes->text, text, sizeof(text));
	return is_same;
}

int proc_read_usage(pid_t pid, struct memory_usage *out)
{
	g_autofree char *text = read_memory_entry(pid, "smaps_rollup", NULL);

	return text ? proc_parse_usage(text, out) : -errno;
}

int proc_read_maps(pid_t pid, struct proc_maps *out)
{
	char *text = read_memory_entry(pid, "maps", NULL);

	*out = (struct proc_maps){0};
	if (!text)
		return -errno;
	if (!*text) {
		g_free(text);
		return -ESRCH;
	}
	proc_parse_maps(text, out);
	return 0;
}

void proc_maps_clear(struct proc_maps *maps)
{
	if (maps->mappings)
		g_array_unref(maps->mappings);
	g_free(maps->text);
	*maps = (struct proc_maps){0};
}

static int compare_address(const void *key, const void *element)
{
	const struct proc_mapping *mapping = element;
	u64 address = *(const u64 *)key;

	return address < mapping->start ? -1 : address >= mapping->end;
}

const struct proc_mapping *proc_maps_find(const struct proc_maps *maps, u64 address)
{
	if (!maps->mappings || !maps->mappings->len)
		return NULL;
	return bsearch(&address, maps->mappings->data, maps->mappings->len,
		       sizeof(struct proc_mapping), compare_address);
}

static int open_map_file(pid_t thread, const struct proc_mapping *mapping)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, thread,
						mapping->start, mapping->end);

	return textfile_open_regular(path);
}

/*
 * Whether `fd` is the file of `mapping`. On overlayfs and Btrfs, stat() and /proc may give one file
 * different device or inode numbers, so this also maps the file and compares what /proc shows.
 */
static bool is_mapped_file(int fd, const struct proc_mapping *mapping)
{
	struct proc_maps own;
	struct stat status;

	if (!fstat(fd, &status) && status.st_ino == mapping->inode &&
	    status.st_dev == mapping->device)
		return true;
	void *page = mmap(NULL, PAGE_BYTES, PROT_NONE, MAP_PRIVATE, fd, 0);

	if (page == MAP_FAILED)
		return false;
	proc_read_maps(getpid(), &own);
	const struct proc_mapping *ours = proc_maps_find(&own, (uintptr_t)page);
	bool is_same = ours && ours->inode == mapping->inode && ours->device == mapping->device;

	proc_maps_clear(&own);
	munmap(page, PAGE_BYTES);
	return is_same;
}

/* The target controls where the path leads, so only the very file that it maps is accepted. */
static int open_by_path(pid_t thread, const struct proc_mapping *mapping)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/root%s", thread, mapping->path);
	auto_fd int fd = textfile_open_regular(path);

	return fd >= 0 && is_mapped_file(fd, mapping) ? g_steal_fd(&fd) : -ENOENT;
}

int proc_open_mapping(pid_t pid, const struct proc_mapping *mapping)
{
	int fd = open_map_file(pid, mapping);

	if (fd >= 0 || fd == -EINVAL)
		return fd;
	pid_t thread = proc_live_thread(pid);

	if (thread != pid && (fd = open_map_file(thread, mapping)) >= 0)
		return fd;
	/*
	 * Fall back to the path. map_files needs a capability and the mapping's exact bounds, which
	 * change while the dynamic loader is running.
	 */
	int by_path = mapping->path[0] == '/' ? open_by_path(thread, mapping) : fd;

	return by_path >= 0 ? by_path : fd;
}

char *proc_read_environment(pid_t pid, const char *name)
{
	size_t size = 0, length = strlen(name);
	g_autofree char *text = read_memory_entry(pid, "environ", &size);

	for (size_t at = 0; text && at < size; at += strlen(text + at) + 1)
		if (!strncmp(text + at, name, length) && text[at + length] == '=')
			return g_strdup(text + at + length + 1);
	return NULL;
}

GStrv proc_read_variables(pid_t pid, const char *const *prefixes)
{
	size_t size = 0;
	g_autofree char *text = read_memory_entry(pid, "environ", &size);
	g_autoptr(GStrvBuilder) variables = g_strv_builder_new();

	for (size_t at = 0; text && at < size; at += strlen(text + at) + 1)
		for (const char *const *prefix = prefixes; *prefix; prefix++)
			if (g_str_has_prefix(text + at, *prefix))
				g_strv_builder_add(variables, text + at);
	return g_strv_builder_end(variables);
}

GStrv proc_read_arguments(pid_t pid)
{
	size_t size = 0;
	g_autofree char *text = read_memory_entry(pid, "cmdline", &size);
	g_autoptr(GStrvBuilder) arguments = g_strv_builder_new();

	for (size_t at = 0; text && at < size; at += strlen(text + at) + 1)
		g_strv_builder_add(arguments, text + at);
	return g_strv_builder_end(arguments);
}

char *proc_find_mount(pid_t pid, dev_t device)
{
	g_autofree char *text = read_memory_entry(pid, "mountinfo", NULL);
	g_autofree char *wanted = g_strdup_printf(" %u:%u / ", major(device), minor(device));
	const char *found = text ? strstr(text, wanted) : NULL;

	if (!found)
		return NULL;
	found += strlen(wanted);
	g_autofree char *escaped = g_strndup(found, strcspn(found, " \n"));

	return g_strcompress(escaped);
}

void proc_read_machine(struct machine *out)
{
	g_autofree char *meminfo = textfile_read("/proc/meminfo", NULL);
	g_autofree char *policy = textfile_read("/proc/sys/vm/overcommit_memory", NULL);

	proc_parse_machine(meminfo, textfile_number(policy, 0) == OVERCOMMIT_NEVER, out);
}
