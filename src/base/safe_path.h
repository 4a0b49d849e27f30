/*
 * Safely finds a file by a path that other users may be able to change. The folder is held open, so
 * a later rename or link cannot redirect us. As root, we follow no link that another user could
 * have created. "Another user" is anybody except root and this thread's filesystem user (fsuid).
 */
#pragma once

#include "base/base.h"

struct location {
	int folder_fd; /* for the *at() calls */
	char *name;    /* within the folder; there may be no such file yet */
	/* `name` is a /proc magic link, such as /dev/fd/3, whose target is not a usable path. */
	bool is_descriptor;
	char *refusal; /* why the last call refused, for the user; NULL if errno is enough */
};

#define LOCATION_NONE ((struct location){.folder_fd = -1})

/* Returns 0 or a negative errno, and logs nothing. Clear `location` in either case. */
int location_find(const char *path, struct location *location);
void location_clear(struct location *location);

/* Makes a new file and opens it for writing. -EEXIST if anything has that name. */
int location_create(const struct location *location, mode_t mode);
/*
 * Opens the existing file without blocking. As root, refuses a file that another user could have
 * put there.
 */
int location_open(struct location *location, int access_mode);
/* Returns the text to show the user for an error from any location_*() function. */
const char *location_problem(const struct location *location, int error);
