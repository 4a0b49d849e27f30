/* Holds a process's root folder open, and opens files within it as that process could. */
#include "target/root_filesystem.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#define MAX_RACES 8

struct folder_id {
	u64 mount, inode;
};

struct root {
	int fd; /* the root folder; -1 if the process had already gone */
	struct folder_id id;
	char *working_directory; /* within the root, or NULL */
	struct rights *rights;
};

static char *read_link(pid_t pid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);

	return g_file_read_link(path, NULL);
}

/*
 * Returns the working directory relative to the process's root. After chroot(), the `root` and
 * `cwd` links in /proc both show paths from outside the new root.
 */
static char *read_working_directory(pid_t pid)
{
	g_autofree char *top = read_link(pid, "root"), *directory = read_link(pid, "cwd");

	if (!top || !directory || !g_str_has_prefix(directory, top))
		return NULL;
	return g_strconcat("/", directory + strlen(top), NULL);
}

static bool identify(int folder_fd, const char *path, struct folder_id *out)
{
	struct statx status;

	if (statx(folder_fd, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_MNT_ID,
		  &status))
		return false;
	*out = (struct folder_id){status.stx_mnt_id, status.stx_ino};
	return true;
}

/* Takes ownership of `rights`. Returns NULL if the process has exited. */
static struct root *open_with(pid_t pid, struct rights *rights)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/root", pid);
	struct root *root = g_atomic_rc_box_new0(struct root);

	root->rights = rights;
	root->fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root->fd < 0 || !rights) {
		root_unref(root);
		return NULL;
	}
	identify(root->fd, "", &root->id);
	root->working_directory = read_working_directory(pid);
	return root;
}

struct root *root_open(pid_t pid)
{
	return open_with(pid, rights_read(pid));
}

/* A new reference: the same folder with other rights. `root` may be NULL. */
static struct root *with_rights(struct root *root, struct rights *rights)
{
	if (root && rights_hash(root->rights) == rights_hash(rights))
		return root_ref(root);

	struct root *copy = g_atomic_rc_box_new(struct root);

	*copy = root ? *root : (struct root){.fd = -1};
	copy->fd = fcntl(copy->fd, F_DUPFD_CLOEXEC, 0);
	copy->working_directory = g_strdup(copy->working_directory);
	copy->rights = rights_ref(rights);
	return copy;
}

/* Whether the process's root has changed, through chroot() or a new mount namespace. */
static bool has_moved(const struct root *root, pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/root", pid);
	struct folder_id now;

	return identify(AT_FDCWD, path, &now) &&
	       (now.mount != root->id.mount || now.inode != root->id.inode);
}

struct root *root_when_seen(struct root *before, pid_t pid, const struct seen_rights *seen)
{
	struct rights *rights = rights_when_seen(before ? before->rights : NULL, pid, seen);
	struct root *root =
		!before || has_moved(before, pid) ? open_with(pid, rights_ref(rights)) : NULL;

	root = root ?: with_rights(before, rights);
	rights_unref(rights);
	return root;
}

u64 root_key(const struct root *root)
{
	return hash_mix(hash_mix(rights_hash(root->rights), root->id.mount), root->id.inode) | 1;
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
	rights_unref(root->rights);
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

/*
 * The fallback for kernels without openat2(), such as RHEL 8's. They cannot keep a lookup inside
 * another root folder, so this finds files only for a process whose root folder is ours. Links are
 * followed by their text, so that /proc/self/fd leads to none of our files, and the result must
 * have the path that we expected.
 */
static int locate_in_own_root(const struct request *request)
{
	struct stat theirs, ours;

	if (fstat(request->root->fd, &theirs) || stat("/", &ours) || theirs.st_dev != ours.st_dev ||
	    theirs.st_ino != ours.st_ino)
		return -ENOSYS;
	g_autofree char *resolved = realpath(request->path, NULL);
	auto_fd int fd = resolved ? open(resolved, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1;

	if (fd < 0)
		return -errno;
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
	g_autofree char *found = g_file_read_link(link, NULL);

	return g_strcmp0(found, resolved) ? -EAGAIN : g_steal_fd(&fd);
}

/* Finds the file without opening it. */
static int locate(const struct request *request)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};
	int fd = -EAGAIN;

	/* With ".." in the path, any concurrent rename makes openat2() fail with EAGAIN. */
	for (u32 tries = 0; fd == -EAGAIN && tries < MAX_RACES; tries++) {
		fd = syscall(SYS_openat2, request->root->fd, request->path, &how, sizeof(how));
		if (fd < 0)
			fd = -errno;
	}
	return fd == -ENOSYS ? locate_in_own_root(request) : fd;
}

/*
 * Files in these file systems look regular, but a read may block, have side effects, or reveal our
 * own process's data.
 */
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

static void *open_as_owner(void *data)
{
	struct request *request = data;

	request->result = rights_assume(request->root->rights) ? open_regular(request) : -EPERM;
	return NULL;
}

int root_open_file(struct root *root, const char *path, u64 max_bytes, bool as_owner)
{
	if (!root || root->fd < 0 || !path || (path[0] != '/' && !root->working_directory))
		return -ENOENT;

	g_autofree char *whole =
		g_build_filename(path[0] == '/' ? "/" : root->working_directory, path, NULL);
	struct request request = {.root = root, .path = whole, .max_bytes = max_bytes};
	pthread_t thread;

	if (!as_owner)
		return open_regular(&request);

	/*
	 * Open the file in a short-lived thread that has only the process's rights, so that the
	 * kernel does the permission check.
	 */
	int error = pthread_create(&thread, NULL, open_as_owner, &request);

	if (error)
		return -error;
	pthread_join(thread, NULL);
	return request.result;
}

char *root_read_text(struct root *root, const char *path, u64 max_bytes)
{
	auto_fd int fd = root ? root_open_file(root, path, max_bytes, true) : -1;
	char *text = g_malloc(max_bytes + 1);
	ssize_t got = fd < 0 ? 0 : read(fd, text, max_bytes);

	text[MAX(got, 0)] = 0;
	return text;
}
