/* Measures the variables that grow: their size, their growth rate, and the lines to fix. */
#pragma once

#include "census/join_stacks.h"
#include "census/mutating_statements.h"
#include "census/variable_history.h"

/*
 * On entry, `out` has the census and its owners, and `out->holders` lists the containers that are
 * known to grow. This measures those containers, adds to the list the variables that grew between
 * censuses, and finds which variable owns each of `blocks`.
 */
void census_describe_growth(struct survey *survey, struct variable_history *history, double now_s,
			    const GArray *lines, const GArray *blocks, struct snapshot *out);
