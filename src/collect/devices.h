/* Reads and describes a process's GPUs, once per sample. */
#pragma once

#include "collect/watched_process.h"

/*
 * Passes the allocators' and NVML's figures to the tracker, and uses them to plan the next brief
 * periods in which GPU tensors are traced.
 */
void devices_read(struct watched *process);
/* Adds notes on what devices_read() could not see, and lists the segments if they are wanted. */
void devices_describe(const struct watched *process, enum segment_listing segments,
		      struct snapshot *snapshot);
