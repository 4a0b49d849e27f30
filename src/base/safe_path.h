/*
 * Finds a file by a path that other users may be able to change. The folder is held open, so no
 * later rename or link redirects us. As root, we follow no link that another user could have put
 * there. "Another user" is anybody but root and the user whose rights this thread has for files.
 */
#pragma once

#include "base/base.h"

struct location {
	int folder_fd; /* for the *at() calls */
	char *name;    /* within the folder; there may be no such file yet */
	/* `name` is a link of the kernel's, such as /dev/fd/3, which has no path to follow. */
	bool is_descriptor;
	char *refusal; /* why the last call refused, for the user; NULL if errno says it all */
};

#define LOCATION_NONE ((struct location){.folder_fd = -1})

/* Returns 0 or a negative errno, and logs nothing. Clear `location` in either case. */
int location_find(const char *path, struct location *location);
void location_clear(struct location *location);

/* Makes a new file and opens it for writing. -EEXIST if anything has that name. */
int location_create(const struct location *location, mode_t mode);
/* Opens what is there, without blocking. As root, refuses what another user could have planted. */
int location_open(struct location *location, int access_mode);
/* What to tell the user about an error from these functions. */
const char *location_problem(const struct location *location, int error);
