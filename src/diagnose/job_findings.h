/* Merges the findings that several ranks of a job share into one finding that lists the ranks. */
#pragma once

#include "model/snapshot.h"

/*
 * Gives each finding its host, job and ranks, and merges those that are alike. The message stays
 * that of one rank, while sizes and rates become sums. Findings that are merged already may be
 * merged again, as those of several hosts are.
 */
void job_findings_merge(struct snapshot *snapshot);
/* Sorts the findings, the most important first. */
void findings_sort(struct snapshot *snapshot);
