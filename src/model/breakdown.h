/*
 * The ledger that reports show: one account for each process and place, in which each byte stands
 * once. Each list of rows sums to the row or the account above it.
 */
#pragma once

#include "model/snapshot.h"

/* A row with no name and no stack has the bytes that are not known. */
struct breakdown_row {
	const char *name;
	double bytes;                     /* a whole number */
	const struct census_owner *owner; /* of an owner's row */
	GArray *lines;                    /* the same: the rows of its lines */
	const struct stack *stack;        /* of a line's row */
};

struct breakdown {
	pid_t pid;
	const struct gpu_account *gpu; /* NULL for the host */
	s64 bytes;
	GArray *pools, *owners; /* struct breakdown_row */
};

/* A new array of struct breakdown, with at most `top` owners in each; all of them for 0. */
GArray *breakdowns_list(const struct snapshot *snapshot, u32 top);
