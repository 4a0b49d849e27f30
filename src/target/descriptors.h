/* Counts the open file descriptors of processes. */
#pragma once

#include "model/snapshot.h"

/* Caches each process's descriptor counts by kind, which cost a system call per descriptor. */
struct descriptors {
	GHashTable *counts; /* keyed by the process's serial number */
	u64 due_ns;
};

void descriptors_open(struct descriptors *descriptors);
void descriptors_close(struct descriptors *descriptors);
/*
 * Sets each process's `descriptor_count`. With `by_kind` it also sets `descriptors`, which may be a
 * few samples old.
 */
void descriptors_describe(struct descriptors *descriptors, bool by_kind, struct snapshot *sample);
