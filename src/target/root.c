#include "target/root.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#define FILE_CAPABILITIES (1u << CAP_DAC_OVERRIDE | 1u << CAP_DAC_READ_SEARCH)
#define MAX_RACES 8

struct root {
	int fd;
	char *working_directory; /* within the root, or NULL */
	uid_t uid;
	gid_t gid;
	GArray *groups;   /* gid_t */
	u32 capabilities; /* those of FILE_CAPABILITIES that hold for every file */
};

static char *read_link(pid_t pid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);

	return g_file_read_link(path, NULL);
}

/* After chroot(), both links are spelled from outside. */
static char *read_working_directory(pid_t pid)
{
	g_autofree char *top = read_link(pid, "root"), *directory = read_link(pid, "cwd");

	if (!top || !directory || !g_str_has_prefix(directory, top))
		return NULL;
	return g_strconcat("/", directory + strlen(top), NULL);
}

/* The numbers on a line of /proc/PID/status. The name's line cannot hold a raw newline. */
static GArray *read_numbers(const char *status, const char *label, u32 base)
{
	GArray *numbers = array_new(u32);
	const char *at = strstr(status, label);

	for (at = at ? at + strlen(label) : ""; g_ascii_isxdigit(*(at += strspn(at, " \t")));) {
		char *end;
		u32 number = g_ascii_strtoull(at, &end, base);

		if (end == at)
			break;
		g_array_append_val(numbers, number);
		at = end;
	}
	return numbers;
}

static bool shares_user_namespace(pid_t pid)
{
	g_autofree char *theirs = read_link(pid, "ns/user");
	g_autofree char *ours = g_file_read_link("/proc/self/ns/user", NULL);

	return g_strcmp0(theirs, ours) == 0;
}

static bool read_owner(pid_t pid, struct root *root)
{
	enum {
		FILE_SYSTEM_ID = 3
	};
	g_autofree char *path = g_strdup_printf("/proc/%d/status", pid), *status = NULL;

	if (!g_file_get_contents(path, &status, NULL, NULL))
		return false;

	g_autoptr(GArray) uids = read_numbers(status, "\nUid:", 10);
	g_autoptr(GArray) gids = read_numbers(status, "\nGid:", 10);
	g_autoptr(GArray) capabilities = read_numbers(status, "\nCapEff:", 16);

	if (uids->len <= FILE_SYSTEM_ID || gids->len <= FILE_SYSTEM_ID)
		return false;
	root->uid = g_array_index(uids, u32, FILE_SYSTEM_ID);
	root->gid = g_array_index(gids, u32, FILE_SYSTEM_ID);
	root->groups = read_numbers(status, "\nGroups:", 10);
	if (capabilities->len && shares_user_namespace(pid))
		root->capabilities = g_array_index(capabilities, u32, 0) & FILE_CAPABILITIES;
	return true;
}

struct root *root_open(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/root", pid);
	struct root *root = g_atomic_rc_box_new0(struct root);

	root->fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root->fd < 0 || !read_owner(pid, root)) {
		root_unref(root);
		return NULL;
	}
	root->working_directory = read_working_directory(pid);
	return root;
}

struct root *root_ref(struct root *root)
{
	return root ? g_atomic_rc_box_acquire(root) : NULL;
}

static void root_clear(void *data)
{
	struct root *root = data;

	close_fd(&root->fd);
	g_free(root->working_directory);
	g_clear_pointer(&root->groups, g_array_unref);
}

void root_unref(struct root *root)
{
	if (root)
		g_atomic_rc_box_release_full(root, root_clear);
}

struct request {
	const struct root *root;
	const char *path;
	u64 max_bytes;
	int result;
};

/* Finds the file without opening it. */
static int locate(const struct request *request)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};
	int fd = -EAGAIN;

	/* A rename anywhere on the machine makes the kernel give up on a path with "..". */
	for (u32 tries = 0; fd == -EAGAIN && tries < MAX_RACES; tries++) {
		fd = syscall(SYS_openat2, request->root->fd, request->path, &how, sizeof(how));
		if (fd < 0)
			fd = -errno;
	}
	return fd;
}

/* Their files look regular, but a read may block, have effects, or tell of our own process. */
static bool is_kernel_interface(const struct statfs *system)
{
	return system->f_type == PROC_SUPER_MAGIC || system->f_type == SYSFS_MAGIC ||
	       system->f_type == DEBUGFS_MAGIC || system->f_type == TRACEFS_MAGIC;
}

static int open_regular(const struct request *request)
{
	auto_fd int found = locate(request);
	struct statfs system;
	struct stat status;
	char path[48];

	if (found < 0)
		return found;
	if (fstat(found, &status) < 0 || fstatfs(found, &system) < 0)
		return -errno;
	if (!S_ISREG(status.st_mode) || is_kernel_interface(&system))
		return -EINVAL;
	if ((u64)status.st_size > request->max_bytes)
		return -EFBIG;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", found);

	/* Without O_NONBLOCK, a lease on the file would hold us up. */
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	return fd < 0 ? -errno : fd;
}

static bool has_groups(const GArray *groups)
{
	g_autofree gid_t *ours = g_new0(gid_t, groups->len + 1);

	return getgroups(groups->len + 1, ours) == (int)groups->len &&
	       (!groups->len || memcmp(ours, groups->data, groups->len * sizeof(*ours)) == 0);
}

/* Changes the calling thread only, which libc's setgroups() would not. */
static bool become_owner(const struct root *root)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	if (!has_groups(root->groups) &&
	    syscall(SYS_setgroups, root->groups->len, root->groups->data) < 0)
		return false;
	setfsgid(root->gid);
	setfsuid(root->uid);
	if ((gid_t)setfsgid(-1) != root->gid || (uid_t)setfsuid(-1) != root->uid ||
	    syscall(SYS_capget, &header, sets) < 0)
		return false;
	sets[0].effective = sets[0].permitted & root->capabilities;
	sets[1].effective = 0;
	return syscall(SYS_capset, &header, sets) == 0;
}

static void *open_as_owner(void *data)
{
	struct request *request = data;

	request->result = become_owner(request->root) ? open_regular(request) : -EPERM;
	return NULL;
}

int root_open_file(struct root *root, const char *path, u64 max_bytes, bool as_owner)
{
	if (!root || !path || (path[0] != '/' && !root->working_directory))
		return -ENOENT;

	g_autofree char *whole =
		g_build_filename(path[0] == '/' ? "/" : root->working_directory, path, NULL);
	struct request request = {.root = root, .path = whole, .max_bytes = max_bytes};
	pthread_t thread;

	if (!as_owner)
		return open_regular(&request);

	/* The kernel judges, for a thread that gives up our privileges and then ends. */
	int error = pthread_create(&thread, NULL, open_as_owner, &request);

	if (error)
		return -error;
	pthread_join(thread, NULL);
	return request.result;
}
