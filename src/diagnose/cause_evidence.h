/* What kind of owner keeps a row of the ledger. A row has a cause only if something shows it. */
#pragma once

#include "diagnose/allocating_lines.h"
#include "diagnose/causes.h"

/* Whether they are within that factor of each other. */
static inline bool rates_agree(double first_per_s, double second_per_s, double times)
{
	return first_per_s * times >= second_per_s && first_per_s <= second_per_s * times;
}

/* What the heap's free memory gains from census to census, if that is the rise; else 0. */
double evidence_free_by_census(const struct rise *rise);
/* How much of a rise is memory that the allocator keeps free, in bytes a second. */
double evidence_free_rate(const struct groups *groups, const struct rise *rise,
			  const struct line_share *largest);
/* For what no weighed holder has: sets its cause, if a part of the census rises as it does. */
void evidence_ask_census(const struct snapshot *sample, struct cause *rest);
/* For a row with no owner yet: gives it the one in which a census found its line's blocks. */
void evidence_ask_addresses(const struct snapshot *sample, struct cause *row);
/* For a row with no holder: gives it the C++ class or the mapping that grows as it does. */
void evidence_ask_owners(const struct snapshot *sample, struct cause *row);
/* Sets a row's cause by its holder's route, unless threads or a compiler keep it. */
void evidence_name_cause(const struct groups *groups, struct cause *row);
