/* Finds a command's program as exec would, and asks that program's loader for its libraries. */
#include "target/command_libraries.h"

#include <limits.h>
#include <sys/stat.h>

#include "binary/elf_file.h"
#include "target/read_text_file.h"

/* The kernel reads this much of a script's first line. */
#define SCRIPT_LINE_BYTES 256

/* The interpreter of a script, or else a copy of `path`. */
static char *program_behind(const char *path)
{
	auto_fd int fd = textfile_open_regular(path);
	char line[SCRIPT_LINE_BYTES + 1] = "";

	if (fd < 0 || read(fd, line, SCRIPT_LINE_BYTES) < 0 || !g_str_has_prefix(line, "#!"))
		return g_strdup(path);
	const char *name = line + 2 + strspn(line + 2, " \t");

	return g_strndup(name, strcspn(name, " \t\n"));
}

static char *loader_of(const char *program)
{
	int fd = textfile_open_regular(program);
	struct elf_file *elf;

	if (fd < 0 || elf_file_open(fd, &elf))
		return NULL;
	const Elf64_Phdr *name = elf_file_segment(elf, PT_INTERP);
	char *loader = name ? elf_file_load(elf, name->p_offset, name->p_filesz, PATH_MAX) : NULL;

	elf_file_close(elf);
	return loader;
}

/* The loaders of glibc and musl list the libraries, as for ldd, without running any of them. */
static void add_libraries(GPtrArray *files, char *loader, char *program,
			  GSpawnChildSetupFunc prepare)
{
	g_autofree char *name = g_path_get_basename(loader), *listing = NULL;
	char *argv[] = {loader, "--list", program, NULL};

	if (!g_str_has_prefix(name, "ld-") ||
	    !g_spawn_sync(NULL, argv, NULL, G_SPAWN_STDERR_TO_DEV_NULL, prepare, NULL, &listing,
			  NULL, NULL, NULL))
		return;
	g_auto(GStrv) lines = g_strsplit(listing, "\n", -1);

	/* A line is "NAME => PATH (0xADDRESS)", or "PATH (0xADDRESS)". */
	for (char **line = lines; *line; line++) {
		const char *arrow = strstr(*line, " => "), *end = g_strrstr(*line, " (0x");
		const char *path = arrow ? arrow + strlen(" => ") : *line + strspn(*line, " \t");

		if (end && end > path)
			g_ptr_array_add(files, g_strndup(path, end - path));
	}
}

GPtrArray *program_files(const char *command, GSpawnChildSetupFunc prepare)
{
	GPtrArray *files = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *found = g_find_program_in_path(command);
	g_autofree char *named = found ? program_behind(found) : NULL;
	/* A loader takes $ORIGIN from the path that it is given. */
	g_autofree char *program = named ? realpath(named, NULL) : NULL;
	struct stat status;

	/* Skip setuid and setgid programs: a change of user at exec removes perf-event probes. */
	if (!program || stat(program, &status) || status.st_mode & (S_ISUID | S_ISGID))
		return files;
	char *loader = loader_of(program);

	g_ptr_array_add(files, g_strdup(program));
	if (loader) {
		g_ptr_array_add(files, loader);
		add_libraries(files, loader, program, prepare);
	}
	return files;
}
