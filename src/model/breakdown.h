/*
 * The breakdown of memory that reports show as the ledger. Each process has one account for the
 * host and one for each GPU, and each byte is counted exactly once. Each list of rows sums to its
 * parent row or account.
 */
#pragma once

#include "model/snapshot.h"

/* A row with no name and no stack holds the bytes that could not be attributed. */
struct breakdown_row {
	const char *name;
	double bytes;                     /* a whole number */
	const struct census_owner *owner; /* set in an owner's row */
	GArray *lines;                    /* set in an owner's row: one row per source line */
	const struct stack *stack;        /* set in a source line's row */
};

struct breakdown {
	pid_t pid;
	const struct gpu_account *gpu; /* NULL for the host */
	s64 bytes;
	GArray *pools, *owners; /* struct breakdown_row */
};

/* A new array of struct breakdown, with at most `top` owners in each; all of them for 0. */
GArray *breakdowns_list(const struct snapshot *snapshot, u32 top);
