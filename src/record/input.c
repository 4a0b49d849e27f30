/*
 * Opens the input of `report` and `diff`. Pipes and UTF-16 text are copied to memory to allow
 * rewinding.
 */
#include "record/input.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/log.h"

#define MOST_COPIED_BYTES GIB
#define STEP_BYTES (64 * KIB)

/* Windows shells save redirected output as UTF-16. */
static bool is_utf16(gzFile file)
{
	u8 mark[2] = {0};

	gzread(file, mark, sizeof(mark));
	gzrewind(file);
	return (mark[0] == 0xff && mark[1] == 0xfe) || (mark[0] == 0xfe && mark[1] == 0xff);
}

static int read_all(gzFile file, GString *data)
{
	g_autofree char *step = g_malloc(STEP_BYTES);
	int count;

	while ((count = gzread(file, step, STEP_BYTES)) > 0) {
		if (data->len + count > MOST_COPIED_BYTES)
			return -EFBIG;
		g_string_append_len(data, step, count);
	}
	return 0;
}

/* Replaces `*file` with a copy in memory. */
static int copy_to_memory(gzFile *file, bool from_utf16)
{
	g_autoptr(GString) data = g_string_new(NULL);
	int error = read_all(*file, data);
	size_t size_bytes = data->len, used_bytes;
	g_autofree char *utf8 = from_utf16 && !error
					? g_convert(data->str, (gssize)data->len, "UTF-8", "UTF-16",
						    &used_bytes, &size_bytes, NULL)
					: NULL;
	auto_fd int fd = memfd_create("recording", MFD_CLOEXEC);

	if (error || (from_utf16 && !utf8))
		return error ?: -EILSEQ;
	if (fd < 0 || pwrite(fd, utf8 ?: data->str, size_bytes, 0) != (ssize_t)size_bytes)
		return -ENOMEM;
	gzclose(*file);
	*file = gzdopen(g_steal_fd(&fd), "r");
	return *file ? 0 : -ENOMEM;
}

int input_open(const char *path, gzFile *out)
{
	auto_fd int fd = g_str_equal(path, "-") ? dup(STDIN_FILENO)
						: open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return log_error(-errno, "cannot read %s: %s", path, g_strerror(errno));
	if (S_ISDIR(status.st_mode) || S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode))
		return log_error(-EINVAL,
				 "%s is a %s; give a file made by --record or saved from --json",
				 path, S_ISDIR(status.st_mode) ? "folder" : "device");

	gzFile file = gzdopen(g_steal_fd(&fd), "r");
	int error = !file ? -ENOMEM : S_ISREG(status.st_mode) ? 0 : copy_to_memory(&file, false);

	if (!error && is_utf16(file))
		error = copy_to_memory(&file, true);
	if (error) {
		gzclose(file);
		return log_error(error, "cannot read %s: %s; save it as a plain UTF-8 file first",
				 path, g_strerror(-error));
	}
	*out = file;
	return 0;
}
