/* Counts the open file descriptors of processes. */
#pragma once

#include "model/snapshot.h"

/* The counts by kind of each process, which take a system call for each descriptor. */
struct descriptors {
	GHashTable *counts; /* by a process's serial */
	u64 due_ns;
};

void descriptors_open(struct descriptors *descriptors);
void descriptors_close(struct descriptors *descriptors);
/*
 * Sets each process's `descriptor_count`. With `by_kind` it also sets `descriptors`, which may be a
 * few samples old.
 */
void descriptors_describe(struct descriptors *descriptors, bool by_kind, struct snapshot *sample);
