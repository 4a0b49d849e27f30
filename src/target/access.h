/* How much of a process the kernel lets us read, and what the user can do about the rest. */
#pragma once

#include "base/base.h"

enum access {
	ACCESS_NONE,   /* only its counters */
	ACCESS_LAYOUT, /* its mappings and which of its pages are there, but not what is in them */
	ACCESS_MEMORY,
};

/* A process that has gone counts as readable. */
enum access access_to(pid_t pid);
/* Why there is no more than that, with the setting that decides it; to be freed. */
char *access_explain(enum access access);
