/* Tests that run shell commands in a folder of their own. */
#pragma once

#include "scratch.h"

static inline void shell(const char *folder, const char *script)
{
	const char *command[] = {"/bin/sh", "-ec", script, NULL};
	int status = -1;

	g_spawn_sync(folder, (char **)command, NULL, 0, NULL, NULL, NULL, NULL, &status, NULL);
	assert_int_equal(status, 0);
}

static inline int folder_open(void **folder)
{
	*folder = scratch_open();
	return !*folder;
}

static inline int folder_close(void **folder)
{
	scratch_close((char **)folder);
	return 0;
}

#define SCRATCH_TEST(name) static void name(void **folder)
#define scratch_test(name) cmocka_unit_test_setup_teardown(name, folder_open, folder_close)
