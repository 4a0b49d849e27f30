/* Selects rows from the overlapping layers so that no byte is counted twice. */
#pragma once

#include "model/snapshot.h"

/* Returns a new array of struct row, which includes the rows of rows_of_unseen_tensors(). */
GArray *distinct_rows(const struct snapshot *snapshot);
/*
 * The tensors of a busy job are traced only in brief periods, so the snapshot's rows miss some
 * bytes. For each finding of tensor growth on a GPU, this makes an estimated row with the bytes
 * that are missing at the finding's line. Returns a new array of struct row.
 */
GArray *rows_of_unseen_tensors(const struct snapshot *snapshot);
