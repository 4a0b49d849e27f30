/*
 * A *census* divides a process's resident and GPU memory among *owners*. It only reads, and the
 * process runs on meanwhile. docs/census.md has the method.
 */
#pragma once

#include "census/owner_sums.h"

/*
 * Takes ownership of `subject`. The result holds the whole object graph, so close it soon. Returns
 * NULL if the census was cancelled.
 */
struct survey *census_take(struct census_subject *subject);
void census_close(struct survey *survey);

/*
 * Adds the census, at most `most_owners` of its owners, and its notes to `out`. GPUs are numbered
 * by the process's own CUDA ordinals, which the caller has to translate.
 */
void census_report(struct survey *survey, u32 most_owners, struct snapshot *out);
