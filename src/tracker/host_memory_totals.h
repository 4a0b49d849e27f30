/*
 * Totals the host memory of the watched processes. A *family* is a set of processes that are
 * related by fork, and so may share pages. In these functions, `all` is every process in the
 * tracker, and `baseline` is the memory that existed at attach.
 */
#pragma once

#include "tracker/process.h"

void account_unsettle(const struct tracked_process *process, u64 now_ns);
/* Accounts for the exit of a process. Call it after `exited_ns` is set. */
void account_leave(const GPtrArray *all, struct tracked_process *process);
void account_note_scan(struct tracked_process *process, const struct process_scan *scan,
		       struct page_tally tally);
/*
 * Totals the memory of processes that are related by fork, counting each shared page once.
 * `scanned` has the oldest first. Call account_note_scan() for each of them before this.
 */
void account_count(struct sums *baseline, const GPtrArray *scanned, u64 now_ns);
/*
 * Updates the correction of each set of processes related by fork: the kernel's Pss sum minus the
 * total from account_count(). Call it once the events that occurred during the last scans are
 * applied, because they show where a fork, exec or exit was in progress.
 */
void account_correct(struct sums *baseline, const GPtrArray *all);
struct account account_describe(const struct tracker_options *options, const struct sums *baseline,
				const GPtrArray *all, bool with_exited);
