/* How much of a process the kernel lets us read, and what the user can do about the rest. */
#pragma once

#include "base/base.h"

enum access {
	ACCESS_NONE,   /* we can read only its memory counters */
	ACCESS_LAYOUT, /* its mappings and its pagemap, but not the contents of its memory */
	ACCESS_MEMORY,
};

/* A process that has gone counts as readable. */
enum access access_to(pid_t pid);
/* Returns a new string that says why access is limited, and which setting would allow more. */
char *access_explain(enum access access);
