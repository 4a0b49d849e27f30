/*
 * A *census* divides a process's resident and GPU memory among *owners*. It only reads, and the
 * process runs on meanwhile. docs/census.md has the method.
 */
#pragma once

#include "census/owner_sums.h"

/* Takes `subject` over. The result keeps the whole graph, so close it soon. NULL if it was
 * cancelled. */
struct survey *census_take(struct census_subject *subject);
void census_close(struct survey *survey);

/*
 * Adds the census, at most `most_owners` of its owners, and its notes. Owners have the process's
 * own numbers for their GPUs, which the caller has to translate.
 */
void census_report(struct survey *survey, u32 most_owners, struct snapshot *out);
