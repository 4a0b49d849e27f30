/* Decides when pages are scanned, for each family: a set of processes that are related by fork. */
#pragma once

#include "collect/watched_set.h"
#include "target/pagemap.h"

struct scans {
	struct members *members;
	struct page_frames frames;
	u64 due_ns, survey_due_ns;
	u64 sharing_changed_ns; /* the latest scan that found much more or less shared memory */
	u64 sharers_scanned_ns; /* the latest scan of all processes that share memory */
};

void scans_open(struct scans *scans, struct members *members);
void scans_close(struct scans *scans);
/*
 * Scans each process that was already running when we found it, to learn what it held at the start.
 */
void scans_measure_newcomers(struct scans *scans);
/* Scans the processes that have changed, if the budget allows or `force` is set. */
void scans_update(struct scans *scans, u64 now_ns, bool force);
