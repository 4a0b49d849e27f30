/* Opens, appends to and replaces the files that we write. A path is looked up only once. */
#include "cli/output_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/async_writer.h"
#include "base/log.h"
#include "base/safe_path.h"
#include "cli/option_table.h"
#include "cli/sudo_user.h"

/* Only the owner may read our files, because reports contain source code. */
#define PRIVATE_MODE 0600

struct sink {
	const char *path;
	struct location location;
	int fd;
	bool is_file, created, written;
	off_t size_bytes;
};

static int open_or_create(struct sink *sink)
{
	g_autoptr(CallerRights) rights = caller_rights_take();
	int fd = location_find(sink->path, &sink->location)
			 ?: location_create(&sink->location, PRIVATE_MODE);

	sink->created = fd >= 0;
	if (fd == -EEXIST)
		fd = location_open(&sink->location, O_WRONLY);
	sink->fd = MAX(fd, -1);
	if (fd >= 0)
		return 0;
	return log_error(fd, "cannot write %s: %s; %s", sink->path,
			 location_problem(&sink->location, fd),
			 fd == -EACCES && rights
				 ? "files are made as the user who called sudo, so choose a place "
				   "where that user can write"
			 : fd == -ENXIO ? "start its reader first"
					: "choose another path");
}

int sink_open(const char *path, bool overwrite, struct sink **out)
{
	g_autoptr(Sink) sink = g_new0(struct sink, 1);
	struct stat status;

	*sink = (struct sink){.path = path, .location = LOCATION_NONE, .fd = STDOUT_FILENO};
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

		unlinkat(sink->location.folder_fd, sink->location.name, 0);
	}
	if (sink->path)
		close_fd(&sink->fd);
	location_clear(&sink->location);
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

/*
 * Prepares a file for its first write. An existing file is made private, unless the shell opened it
 * or we may not change its mode.
 */
static int start_file(struct sink *sink)
{
	if (!sink->location.is_descriptor) {
		G_GNUC_UNUSED g_autoptr(CallerRights) rights = caller_rights_take();

		fchmod(sink->fd, PRIVATE_MODE);
	}
	return cut_to_size(sink);
}

int sink_append(struct sink *sink, const GString *data)
{
	int error = sink->is_file && !sink->size_bytes ? start_file(sink) : 0;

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
	const struct location *place = &sink->location;
	g_autofree char *draft_name = g_strdup_printf("%s.%08x", place->name, g_random_int());
	struct location draft = {.folder_fd = place->folder_fd, .name = draft_name};
	auto_fd int fd = location_create(&draft, PRIVATE_MODE);

	if (fd < 0)
		return fd;

	int error = write_whole(fd, data);

	if (!error && renameat(place->folder_fd, draft_name, place->folder_fd, place->name))
		error = -errno;
	if (error) {
		unlinkat(place->folder_fd, draft_name, 0);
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
	/*
	 * The rename can fail if we may not write to the folder, or if the file is a mount point or
	 * a descriptor. Rewrite the file in place instead.
	 */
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
	if ((options->format == FORMAT_PPROF || options->format == FORMAT_TORCH_SNAPSHOT) &&
	    isatty(sink->fd))
		return log_error(-EINVAL, "%s is a binary format; add --output FILE",
				 format_names[options->format]);
	*out = g_steal_pointer(&sink);
	return 0;
}

struct view_options sink_view(const struct sink *sink, const struct options *options)
{
	struct view_options view = options->view;
	struct winsize size = {0};
	const char *no_colour = g_getenv("NO_COLOR");
	bool is_plain_request = !options->top_given && !view.verbose && !view.show_allocs;

	view.is_short = is_plain_request && !options->by_given && !options->layers_given &&
			!view.peak && view.sort == SORT_SIZE;
	if (!isatty(sink->fd)) {
		view.folds = is_plain_request && !options->by_given;
		return view;
	}
	ioctl(sink->fd, TIOCGWINSZ, &size);
	view.colour = !(no_colour && *no_colour) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
	view.columns = size.ws_col ? MAX(size.ws_col, NARROWEST_COLUMNS) : 80;
	if (is_plain_request)
		view.lines = size.ws_row ?: 24;
	return view;
}
