#include "cli/sink.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/outlet.h"
#include "cli/caller.h"

#define OPEN_FLAGS (O_WRONLY | O_CLOEXEC | O_NOCTTY)
#define NARROWEST_COLUMNS 40

struct sink {
	const char *path;
	int fd;
	bool is_file, created, written;
	off_t size_bytes;
};

static int open_or_create(struct sink *sink)
{
	g_autoptr(CallerRights) rights = caller_rights_take();

	sink->fd = open(sink->path, OPEN_FLAGS | O_CREAT | O_EXCL, 0666);
	sink->created = sink->fd >= 0;
	/* Without O_NONBLOCK, a FIFO that nobody reads would hang us here. */
	if (sink->fd < 0 && errno == EEXIST)
		sink->fd = open(sink->path, OPEN_FLAGS | O_NONBLOCK);
	if (sink->fd >= 0)
		return 0;

	int error = errno;

	return log_error(-error, "cannot write %s: %s; %s", sink->path, g_strerror(error),
			 error == EACCES && rights
				 ? "files are made as the user who called sudo, so choose a place "
				   "where that user can write"
			 : error == ENXIO ? "start its reader first"
					  : "choose another path");
}

int sink_open(const char *path, bool overwrite, struct sink **out)
{
	g_autoptr(Sink) sink = g_new0(struct sink, 1);
	struct stat status;

	*sink = (struct sink){.path = path, .fd = STDOUT_FILENO};
	if (path) {
		int error = open_or_create(sink);

		if (error)
			return error;
		sink->is_file = fstat(sink->fd, &status) == 0 && S_ISREG(status.st_mode);
		if (sink->is_file && status.st_size && !overwrite)
			return log_error(
				-EEXIST,
				"%s already exists; choose another name, or add --force to "
				"overwrite it",
				path);
	}
	*out = g_steal_pointer(&sink);
	return 0;
}

void sink_close(struct sink *sink)
{
	if (!sink)
		return;
	if (sink->created && !sink->written) {
		G_GNUC_UNUSED g_autoptr(CallerRights) rights = caller_rights_take();

		unlink(sink->path);
	}
	if (sink->path)
		close_fd(&sink->fd);
	g_free(sink);
}

static int write_failed(const struct sink *sink, int error)
{
	bool full = error == -ENOSPC || error == -EDQUOT || error == -EFBIG;

	if (error == -EPIPE && !sink->path)
		return error;
	return log_error(error == -EPIPE ? -EIO : error, "cannot write %s: %s%s%s",
			 sink->path ?: "to stdout", g_strerror(-error),
			 full ? "; free some space or write elsewhere" : "",
			 sink->is_file && sink->written ? " (the reports so far are kept)" : "");
}

static int cut_to_size(struct sink *sink)
{
	if (ftruncate(sink->fd, sink->size_bytes) ||
	    lseek(sink->fd, sink->size_bytes, SEEK_SET) < 0)
		return -errno;
	return 0;
}

int sink_append(struct sink *sink, const GString *data)
{
	int error = sink->is_file && !sink->size_bytes ? cut_to_size(sink) : 0;

	error = error ?: write_whole(sink->fd, data);
	if (error) {
		if (sink->is_file)
			cut_to_size(sink);
		return write_failed(sink, error);
	}
	sink->size_bytes += (off_t)data->len;
	sink->written = true;
	return 0;
}

bool sink_is_file(const struct sink *sink)
{
	return sink->is_file;
}

static int swap_in(struct sink *sink, const GString *data)
{
	G_GNUC_UNUSED g_autoptr(CallerRights) rights = caller_rights_take();
	g_autofree char *real_path = realpath(sink->path, NULL);
	const char *path = real_path ?: sink->path;
	g_autofree char *draft_path = g_strconcat(path, ".XXXXXX", NULL);
	auto_fd int fd = mkostemp(draft_path, O_CLOEXEC);
	struct stat status;

	if (fd < 0)
		return -errno;

	int error = write_whole(fd, data);

	if (!error && (fstat(sink->fd, &status) || fchmod(fd, status.st_mode & 0777) ||
		       rename(draft_path, path)))
		error = -errno;
	if (error) {
		unlink(draft_path);
		return error;
	}
	close(sink->fd);
	sink->fd = g_steal_fd(&fd);
	sink->written = true;
	return 0;
}

int sink_replace(struct sink *sink, const GString *data)
{
	int error = swap_in(sink, data);

	if (!error)
		return 0;
	if (error == -ENOSPC || error == -EDQUOT || error == -EFBIG)
		return write_failed(sink, error);
	/* The folder is not ours to change, or the file is a mount point. */
	sink->size_bytes = 0;
	return sink_append(sink, data);
}

bool sink_is_at(const struct sink *sink, const char *path)
{
	struct stat ours, other;

	return path && fstat(sink->fd, &ours) == 0 && S_ISREG(ours.st_mode) &&
	       stat(path, &other) == 0 && ours.st_dev == other.st_dev &&
	       ours.st_ino == other.st_ino;
}

int sink_open_output(const struct options *options, struct sink **out)
{
	g_autoptr(Sink) sink = NULL;
	int error = sink_open(options->output_path, options->force, &sink);

	if (!sink)
		return error;
	for (u32 i = 0; i < options->file_count; i++)
		if (sink_is_at(sink, options->files[i]))
			return log_error(-EINVAL,
					 "the output would overwrite %s, which is being read; "
					 "choose another file",
					 options->files[i]);
	if (options->format == FORMAT_PPROF && isatty(sink->fd))
		return log_error(-EINVAL, "pprof is a binary format; add --output FILE");
	*out = g_steal_pointer(&sink);
	return 0;
}

struct view_options sink_view(const struct sink *sink, const struct options *options)
{
	struct view_options view = options->view;
	struct winsize size = {0};
	const char *no_colour = g_getenv("NO_COLOR");

	if (!isatty(sink->fd))
		return view;
	ioctl(sink->fd, TIOCGWINSZ, &size);
	view.colour = !(no_colour && *no_colour) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
	view.columns = size.ws_col ? MAX(size.ws_col, NARROWEST_COLUMNS) : 80;
	if (!options->top_given && !view.verbose && !view.show_allocs)
		view.lines = size.ws_row ?: 24;
	return view;
}
