/* Which libraries hold the GPU memory that a process took from the driver outside its framework. */
#pragma once

#include "model/snapshot.h"

struct driver_user {
	const char *library; /* the file name of a library, or of the program */
	s64 bytes;
};

/* A new array of struct driver_user, the largest first. Memory with no stack is left out. */
GArray *driver_users_of(const struct snapshot *snapshot, const struct gpu_account *account);
