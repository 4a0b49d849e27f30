/* Reads text files up to a size limit, and parses numbers up to a maximum value. */
#include "target/read_text_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

/* /proc/PID/maps is about this large for a process with a million mappings. */
#define MAX_KERNEL_FILE_BYTES (128 * MIB)
#define MAX_UNTRUSTED_FILE_BYTES (4 * MIB)

static char *read_and_close(int fd, size_t max_bytes, size_t *size)
{
	size_t capacity = 4 * KIB, used = 0;
	char *text = g_malloc(capacity);
	ssize_t got;

	while ((got = TEMP_FAILURE_RETRY(read(fd, text + used, capacity - used - 1))) > 0) {
		used += got;
		if (used > max_bytes)
			break;
		if (capacity - used < KIB)
			text = g_realloc(text, capacity *= 2);
	}
	int error = got > 0 ? EFBIG : errno;

	close(fd);
	if (got) {
		g_free(text);
		errno = error;
		return NULL;
	}
	text[used] = '\0';
	if (size)
		*size = used;
	return text;
}

char *textfile_read(const char *path, size_t *size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? NULL : read_and_close(fd, MAX_KERNEL_FILE_BYTES, size);
}

char *textfile_read_untrusted(const char *path)
{
	int fd = textfile_open_regular(path);

	return fd < 0 ? NULL : read_and_close(fd, MAX_UNTRUSTED_FILE_BYTES, NULL);
}

int textfile_open_regular(const char *path)
{
	auto_fd int handle = open(path, O_PATH | O_CLOEXEC);
	struct stat status;
	char link[32];

	if (handle < 0 || fstat(handle, &status))
		return -errno;
	if (!S_ISREG(status.st_mode))
		return -EINVAL;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
	/* Without O_NONBLOCK, the file's owner could stall us with a lease. */
	int fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	return fd < 0 ? -errno : fd;
}

const char *textfile_field(const char *text, const char *key)
{
	size_t length = strlen(key);

	for (const char *at = text; at && (at = strstr(at, key)); at += length) {
		size_t blanks = strspn(at + length, " \t");

		if (blanks && (at == text || at[-1] == '\n'))
			return at + length + blanks;
	}
	return NULL;
}

s64 textfile_number(const char *text, s64 fallback)
{
	if (!text || !g_ascii_isdigit(*text))
		return fallback;
	u64 number = g_ascii_strtoull(text, NULL, 10);

	return MIN(number, (u64)TEXTFILE_MAX_NUMBER);
}
