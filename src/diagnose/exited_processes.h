/*
 * A finding outlives its process. An interpreter frees everything as it ends, after which a leak
 * would look like a peak, so what counts is how the findings stood just before that.
 */
#pragma once

#include "model/snapshot.h"

struct endings {
	GPtrArray *last_findings; /* in the order in which their processes began to grow */
};

void endings_init(struct endings *endings);
void endings_clear(struct endings *endings);

/* Takes note of the sample's findings of growth, and then adds those of processes that have ended.
 */
void endings_conclude(struct endings *endings, struct snapshot *sample);
