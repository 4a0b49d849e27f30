/*
 * Finds the cause of one part of a process's growth, which the code calls a `row`. A part gets a
 * cause only if evidence shows one.
 */
#pragma once

#include "diagnose/allocating_lines.h"
#include "diagnose/causes.h"

/* Whether a rate that censuses measured matches another rate. */
static inline bool rates_agree(double first_per_s, double second_per_s)
{
	return first_per_s * CENSUS_RATE_TIMES >= second_per_s &&
	       first_per_s <= second_per_s * CENSUS_RATE_TIMES;
}

/*
 * The growth of the heap's free memory between censuses, in bytes per second, if that explains the
 * growth `rise`; else 0.
 */
double evidence_free_by_census(const struct rise *rise);
/* How much of the growth `rise` is memory that the allocator keeps free, in bytes a second. */
double evidence_free_rate(const struct groups *groups, const struct rise *rise,
			  const struct line_share *largest);
/*
 * The largest census owner that is free memory of a malloc other than glibc's, or, without
 * `is_of_malloc`, of a library's own pool. Returns NULL if there is none.
 */
const struct census_owner *evidence_free_owner(const struct snapshot *sample, pid_t pid,
					       bool is_of_malloc);
/*
 * Sets the cause of `rest`, the growth that no measured holder explains, if one of the census's
 * categories, such as lost blocks, grows at a similar rate.
 */
void evidence_ask_census(const struct snapshot *sample, struct cause *rest);
/*
 * For a part of the growth (`row`) that has no owner yet, sets its holder or cause from where a
 * census found the blocks that its line allocated.
 */
void evidence_ask_addresses(const struct snapshot *sample, struct cause *row);
/*
 * For a part of the growth (`row`) that has no holder, sets `owner` to the C++ class or the mapping
 * that grows along with it.
 */
void evidence_ask_owners(const struct snapshot *sample, struct cause *row);
/*
 * Sets the cause of a part of the growth (`row`) from how its holder refers to the memory, unless
 * threads or a compiler keep that memory.
 */
void evidence_name_cause(const struct groups *groups, struct cause *row);
