/* Tells the test double of NVML what each process holds. */
#pragma once

#include <glib/gstdio.h>

#include "base/base.h"
#include "target/nvml_subprocess.h"
#include "tests/doubles/double_machine.h"

#define TEST_PATIENCE_NS (120 * NS_PER_S)

/* The doubles are built beside the unit tests. */
static inline char *double_path(const char *name)
{
	g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *folder = g_path_get_dirname(program);

	return g_build_filename(folder, "..", "doubles", name, NULL);
}

/* A test program is its own helper process. This tells that one which double to load. */
static inline void choose_double(const char *name)
{
	g_autofree char *path = double_path(name);

	g_setenv("GPU_DOUBLE_LIBRARY", path, TRUE);
}

static inline int serve_chosen_double(void)
{
	return gpu_helper_serve(g_getenv("GPU_DOUBLE_LIBRARY"));
}

/* `lines` are "device bytes". */
static inline void write_books(pid_t pid, const char *lines)
{
	g_autofree char *path = g_strdup_printf("%s/%d", g_getenv(DOUBLE_STATE_VARIABLE), pid);

	g_file_set_contents_full(path, lines, -1, G_FILE_SET_CONTENTS_NONE, 0644, NULL);
}

static inline int open_books(void **state G_GNUC_UNUSED)
{
	g_autofree char *folder = g_dir_make_tmp("nvml-double-XXXXXX", NULL);

	g_unsetenv("GPU_DOUBLE_QUIRK");
	return !g_setenv(DOUBLE_STATE_VARIABLE, folder, TRUE);
}

static inline int remove_folder(const char *folder)
{
	g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);

	for (const char *name; (name = g_dir_read_name(entries));) {
		g_autofree char *path = g_build_filename(folder, name, NULL);

		if (g_unlink(path))
			remove_folder(path);
	}
	return g_rmdir(folder);
}

static inline int close_tracker(void **state G_GNUC_UNUSED)
{
	return remove_folder(g_getenv(DOUBLE_STATE_VARIABLE));
}
