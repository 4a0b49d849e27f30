/*
 * Creates and removes a Unix socket file. Both happen relative to an open directory descriptor, so
 * a symbolic link cannot redirect them.
 */
#include "serve/socket_file.h"

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/log.h"
#include "base/safe_path.h"

#define SOCKET_TYPE (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)

struct socket_file {
	struct location location;
	struct stat made; /* zeroed until the socket is there */
};

/* Linux has no bindat() or connectat(), so the descriptor's path in /proc/self/fd is used. */
static int call_at(int (*call)(int, const struct sockaddr *, socklen_t), int socket_fd, int fd,
		   const char *name)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	if (g_snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d%s%s", fd,
		       name ? "/" : "", name ?: "") >= (int)sizeof(address.sun_path))
		return -ENAMETOOLONG;
	return call(socket_fd, (const struct sockaddr *)&address, sizeof(address)) ? -errno : 0;
}

static int remove_abandoned(struct location *place)
{
	auto_fd int found = openat(place->folder_fd, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	auto_fd int client = socket(AF_UNIX, SOCKET_TYPE, 0);
	struct stat status;

	if (found < 0 || client < 0 || fstat(found, &status))
		return -errno;
	if (!S_ISSOCK(status.st_mode))
		place->refusal = g_strdup("something that is not a socket has that name");
	else if (status.st_uid != (uid_t)setfsuid(-1))
		place->refusal = g_strdup("another user's socket has that name");
	else if (call_at(connect, client, found, NULL) != -ECONNREFUSED)
		place->refusal = g_strdup("another program is listening there");
	else
		return unlinkat(place->folder_fd, place->name, 0) ? -errno : 0;
	return -EADDRINUSE;
}

static int bind_and_listen(struct socket_file *file)
{
	struct location *place = &file->location;
	auto_fd int fd = socket(AF_UNIX, SOCKET_TYPE, 0);

	/* bind() creates the file with the socket's mode, so others can never connect. */
	if (fd < 0 || fchmod(fd, 0600))
		return -errno;

	int error = call_at(bind, fd, place->folder_fd, place->name);

	if (error == -EADDRINUSE)
		error = remove_abandoned(place) ?: call_at(bind, fd, place->folder_fd, place->name);
	if (error)
		return error;
	if (fstatat(place->folder_fd, place->name, &file->made, AT_SYMLINK_NOFOLLOW) ||
	    listen(fd, SOMAXCONN))
		return -errno;
	return g_steal_fd(&fd);
}

int socket_file_listen(const char *path, struct socket_file **out)
{
	struct socket_file *file = g_new0(struct socket_file, 1);
	int fd = location_find(path, &file->location) ?: bind_and_listen(file);

	if (fd >= 0) {
		*out = file;
		return fd;
	}
	log_error(fd, "cannot listen on %s: %s; choose another path%s", path,
		  location_problem(&file->location, fd),
		  fd == -EACCES && (uid_t)setfsuid(-1) != geteuid()
			  ? ", where the user who called sudo can write"
			  : "");
	socket_file_remove(file);
	return fd;
}

void socket_file_remove(struct socket_file *file)
{
	struct stat now;

	if (!file)
		return;

	struct location *place = &file->location;

	if (S_ISSOCK(file->made.st_mode) &&
	    !fstatat(place->folder_fd, place->name, &now, AT_SYMLINK_NOFOLLOW) &&
	    S_ISSOCK(now.st_mode) && now.st_dev == file->made.st_dev &&
	    now.st_ino == file->made.st_ino)
		unlinkat(place->folder_fd, place->name, 0);
	location_clear(place);
	g_free(file);
}
