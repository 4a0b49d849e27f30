/* Finds NVIDIA device nodes in a process's /dev and among its open descriptors. */
#include "target/gpu_device_files.h"

#include <sys/stat.h>

#include "target/proc.h"

/* Returns N for "nvidiaN", and -1 for any other name, such as nvidiactl. */
static int minor_named(const char *name)
{
	guint64 minor;

	if (!g_str_has_prefix(name, "nvidia") ||
	    !g_ascii_string_to_unsigned(name + strlen("nvidia"), 10, 0, GPU_MINORS - 1, &minor,
					NULL))
		return -1;
	return (int)minor;
}

struct gpu_nodes gpu_nodes_present(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/root/dev", proc_live_thread(pid));
	g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
	struct gpu_nodes nodes = {0};

	for (const char *name; folder && (name = g_dir_read_name(folder));) {
		int minor = minor_named(name);

		if (minor >= 0)
			nodes.has[minor] = true;
	}
	return nodes;
}

/*
 * Identifies the node by its path, since stat() on an arbitrary file may hang. In a chroot, /dev is
 * not at the start of the path.
 */
static int minor_open_as(pid_t thread, int fd)
{
	g_autofree char *link = g_strdup_printf("/proc/%d/fd/%d", thread, fd);
	g_autofree char *path = g_file_read_link(link, NULL);
	const char *name = path ? g_strrstr(path, "/dev/") : NULL;

	return name ? minor_named(name + strlen("/dev/")) : -1;
}

int gpu_nodes_open_in(pid_t pid, struct gpu_nodes *out)
{
	pid_t thread = proc_live_thread(pid);
	g_autofree char *path = g_strdup_printf("/proc/%d/fd", thread);
	g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
	int found = -1;

	*out = (struct gpu_nodes){0};
	for (const char *name; folder && (name = g_dir_read_name(folder));) {
		int fd = (int)g_ascii_strtoll(name, NULL, 10), minor = minor_open_as(thread, fd);

		if (minor >= 0) {
			out->has[minor] = true;
			found = fd;
		}
	}
	return found;
}

bool gpu_node_is_open_as(pid_t pid, int fd)
{
	return fd >= 0 && minor_open_as(pid, fd) >= 0;
}

bool gpu_nodes_are_used(pid_t pid)
{
	g_autofree char *path =
		g_strdup_printf("/proc/%d/root/dev/nvidiactl", proc_live_thread(pid));
	struct stat status;

	return !lstat(path, &status);
}
