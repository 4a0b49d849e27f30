/*
 * Divides the growth of one total (struct rise) by who keeps the memory. The code calls each part a
 * `row`. Each holder gets a part, and so does the heap's free memory. The rest goes to a category
 * of the census or, where no census can tell, to the lines that allocate it.
 */
#pragma once

#include "diagnose/allocating_lines.h"
#include "diagnose/causes.h"

/*
 * Appends a cause for each part of the growth that is worth a finding. Their rates sum to
 * `rise->bytes_per_s`.
 */
void owners_divide(const struct groups *groups, const struct snapshot *sample,
		   const struct rise *rise, GArray *causes);
