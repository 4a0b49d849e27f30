/* A temporary folder that stands in for /sys/fs/cgroup or for a machine's root. */
#pragma once

#include <ftw.h>
#include <stdio.h>

#include "base/base.h"
#include "unit.h"

static inline char *scratch_open(void)
{
	return g_dir_make_tmp("memleak-gpu-XXXXXX", NULL);
}

/* Writes a file, and makes the folders above it. */
static inline void scratch_write(const char *root, const char *name, const char *text)
{
	g_autofree char *path = g_build_filename(root, name, NULL);
	g_autofree char *folder = g_path_get_dirname(path);

	assert_int_equal(g_mkdir_with_parents(folder, 0700), 0);
	assert_true(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

static inline int scratch_remove(const char *path, const struct stat *status G_GNUC_UNUSED,
				 int type G_GNUC_UNUSED, struct FTW *position G_GNUC_UNUSED)
{
	return remove(path);
}

static inline void scratch_close(char **root)
{
	nftw(*root, scratch_remove, 16, FTW_DEPTH | FTW_PHYS);
	g_free(*root);
}

#define auto_scratch __attribute__((cleanup(scratch_close)))

/* Collects what is written to stderr between these two calls. */
static inline int stderr_capture(const char *root)
{
	g_autofree char *path = g_build_filename(root, "stderr", NULL);
	int saved = dup(STDERR_FILENO);
	FILE *file = fopen(path, "w");

	assert_non_null(file);
	dup2(fileno(file), STDERR_FILENO);
	fclose(file);
	return saved;
}

static inline void assert_stderr_has(const char *root, int saved, const char *wanted)
{
	g_autofree char *path = g_build_filename(root, "stderr", NULL);
	g_autofree char *text = NULL;

	dup2(saved, STDERR_FILENO);
	close(saved);
	assert_true(g_file_get_contents(path, &text, NULL, NULL));
	if (!strstr(text, wanted) || strchr(text, '\n') != text + strlen(text) - 1)
		fail_msg("wanted one line with \"%s\", got \"%s\"", wanted, text);
}
