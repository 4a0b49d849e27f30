/*
 * Resolves a path safely, one component at a time, and checks whether another user could have
 * created each symbolic link in it.
 */
#include "base/safe_path.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#define MAX_LINKS 40

static bool is_ours(uid_t uid)
{
	return !uid || uid == (uid_t)setfsuid(-1);
}

static bool others_can_add_to(const struct stat *folder)
{
	return !is_ours(folder->st_uid) || folder->st_mode & S_IWOTH ||
	       (folder->st_mode & S_IWGRP && folder->st_gid != (gid_t)setfsgid(-1));
}

/* Owning the link is not enough: a user who can rename it can put it at any name in the folder. */
static bool link_may_be_planted(const struct stat *link, const struct stat *folder)
{
	if (!is_ours(link->st_uid) || !is_ours(folder->st_uid))
		return true;
	return others_can_add_to(folder) && (!(folder->st_mode & S_ISVTX) || link->st_nlink > 1);
}

static int enter(struct location *location, const char *name, int flags)
{
	int fd = openat(location->folder_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC | flags);

	if (fd < 0)
		return -errno;
	close_fd(&location->folder_fd);
	location->folder_fd = fd;
	return 0;
}

/*
 * Sets `target` if `location->name` is a symbolic link. Fails with -ELOOP if following the link is
 * unsafe. A missing name is not an error.
 */
static int read_link(struct location *location, char **target)
{
	auto_fd int fd =
		openat(location->folder_fd, location->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat link, folder;
	char text[PATH_MAX];

	if (fd < 0)
		return errno == ENOENT ? 0 : -errno;
	if (fstat(fd, &link) || fstat(location->folder_fd, &folder))
		return -errno;
	if (!S_ISLNK(link.st_mode))
		return 0;

	ssize_t length = readlinkat(fd, "", text, sizeof(text));

	if (length < 0)
		return -errno;
	*target = g_strndup(text, length);
	if (geteuid() || !link_may_be_planted(&link, &folder))
		return 0;
	location->refusal = g_strdup_printf("'%s' is a link to %s that another user could have put "
					    "there, so it is not followed",
					    location->name, *target);
	return -ELOOP;
}

static bool is_in_proc(const struct location *location)
{
	struct statfs system;

	return !fstatfs(location->folder_fd, &system) && system.f_type == PROC_SUPER_MAGIC;
}

/* Moves the first component of `rest` to `location->name`. A trailing slash gives ".". */
static void take_name(struct location *location, GString *rest)
{
	size_t start = strspn(rest->str, "/"), length = strcspn(rest->str + start, "/");

	g_free(location->name);
	location->name = length ? g_strndup(rest->str + start, length) : g_strdup(".");
	g_string_erase(rest, 0, (gssize)(start + length));
}

int location_find(const char *path, struct location *location)
{
	g_autoptr(GString) rest = g_string_new(path);

	*location = (struct location){.folder_fd = AT_FDCWD};

	int error = enter(location, path[0] == '/' ? "/" : ".", 0);

	for (u32 links = 0; !error && rest->len;) {
		g_autofree char *target = NULL;

		take_name(location, rest);
		if ((error = read_link(location, &target)))
			break;
		if (!target) {
			error = rest->len ? enter(location, location->name, O_NOFOLLOW) : 0;
		} else if (++links > MAX_LINKS) {
			error = -ELOOP;
		} else if (is_in_proc(location)) {
			location->is_descriptor = !rest->len;
			error = rest->len ? enter(location, location->name, 0) : 0;
		} else {
			g_string_prepend(rest, target);
			error = target[0] == '/' ? enter(location, "/", 0) : 0;
		}
	}
	return error ?: location->name ? 0 : -ENOENT;
}

void location_clear(struct location *location)
{
	close_fd(&location->folder_fd);
	g_free(location->name);
	g_free(location->refusal);
	*location = LOCATION_NONE;
}

int location_create(const struct location *location, mode_t mode)
{
	int fd = openat(location->folder_fd, location->name,
			O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

	return fd < 0 ? -errno : fd;
}

/* Looks the name up again, because a hard link may have been removed after we opened it. */
static bool has_no_other_name(const struct location *location, const struct stat *opened)
{
	struct stat named;

	return opened->st_nlink == 1 &&
	       !fstatat(location->folder_fd, location->name, &named, AT_SYMLINK_NOFOLLOW) &&
	       named.st_dev == opened->st_dev && named.st_ino == opened->st_ino &&
	       named.st_nlink == 1;
}

static int check_not_planted(struct location *location, int fd)
{
	struct stat file, folder;

	if (fstat(fd, &file) || fstat(location->folder_fd, &folder))
		return -errno;
	if (S_ISDIR(file.st_mode) || !others_can_add_to(&folder))
		return 0;
	if (!is_ours(file.st_uid) && file.st_uid != folder.st_uid)
		location->refusal = g_strdup_printf(
			"another user (uid %u) has put it in a shared folder", file.st_uid);
	else if (!has_no_other_name(location, &file))
		location->refusal =
			g_strdup("it is a hard link that another user could have put there");
	return location->refusal ? -EPERM : 0;
}

int location_open(struct location *location, int access_mode)
{
	/* Without O_NONBLOCK, opening a FIFO would block until its other end is opened. */
	auto_fd int fd = openat(location->folder_fd, location->name,
				access_mode | O_CLOEXEC | O_NOCTTY | O_NONBLOCK |
					(location->is_descriptor ? 0 : O_NOFOLLOW));

	if (fd < 0)
		return -errno;

	int error = geteuid() || location->is_descriptor ? 0 : check_not_planted(location, fd);

	return error ?: g_steal_fd(&fd);
}

const char *location_problem(const struct location *location, int error)
{
	return location->refusal ?: g_strerror(-error);
}
