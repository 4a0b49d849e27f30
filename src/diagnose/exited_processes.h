/*
 * Keeps the findings of processes that have exited. An interpreter frees everything as it exits,
 * after which a leak would look like a peak, so the findings from just before that are kept.
 */
#pragma once

#include "model/snapshot.h"

struct endings {
	GPtrArray *last_findings; /* in the order in which their processes began to grow */
};

void endings_init(struct endings *endings);
void endings_clear(struct endings *endings);

/* Saves the sample's findings of growth, then adds the saved ones of exited processes. */
void endings_conclude(struct endings *endings, struct snapshot *sample);
