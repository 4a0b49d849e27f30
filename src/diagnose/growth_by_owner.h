/*
 * Divides the growth of one total (a rise) into rows, by who keeps the memory. Each holder is a
 * row, and so is the heap's free memory. The rest goes to a category of the census or, where no
 * census can tell, to the lines that allocate it.
 */
#pragma once

#include "diagnose/allocating_lines.h"
#include "diagnose/causes.h"

/* Appends a cause for each row that is worth a finding. Their rates sum to that of the rise. */
void owners_divide(const struct groups *groups, const struct snapshot *sample,
		   const struct rise *rise, GArray *causes);
