/* A process's GPUs, once a sample. */
#pragma once

#include "collect/watched_process.h"

/* Tells the books what its allocators and NVML say, and aims its next windows by that. */
void devices_read(struct watched *process);
/* Notes what that reading could not see, and lists its segments if they are wanted. */
void devices_describe(const struct watched *process, enum segment_listing segments,
		      struct snapshot *snapshot);
