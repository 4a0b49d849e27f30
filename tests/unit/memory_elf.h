/* ELF files for tests and fuzzers. */
#pragma once

#include <fcntl.h>
#include <sys/mman.h>

#include "binary/elf_file.h"

/* NULL if the file is absent or refused. */
static inline struct elf_file *elf_of_path(const char *path)
{
	struct elf_file *elf = NULL;

	elf_file_open(open(path, O_RDONLY | O_CLOEXEC), &elf);
	return elf;
}

static inline struct elf_file *elf_of_bytes(const void *data, size_t size)
{
	int fd = memfd_create("elf", MFD_CLOEXEC);
	struct elf_file *elf = NULL;

	if (write(fd, data, size) != (ssize_t)size)
		abort();
	elf_file_open(fd, &elf);
	return elf;
}

static inline void close_elf(struct elf_file **elf)
{
	elf_file_close(*elf);
}

#define auto_elf __attribute__((cleanup(close_elf))) struct elf_file
