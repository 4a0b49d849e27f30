/* The layers overlap. This picks rows from them so that no byte is in two. */
#pragma once

#include "model/snapshot.h"

/* A new array of struct row. It has those of rows_of_unseen_tensors() too. */
GArray *distinct_rows(const struct snapshot *snapshot);
/*
 * The tensors of a busy job are seen only in brief windows. For each finding of growth on a GPU,
 * this has an estimated row with the bytes that the rows of its line lack. A new array of struct
 * row.
 */
GArray *rows_of_unseen_tensors(const struct snapshot *snapshot);
