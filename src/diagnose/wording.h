/* Puts a cause into words. */
#pragma once

#include "diagnose/causes.h"

/* The finding's strings belong to `snapshot`. */
struct finding finding_from_cause(const struct groups *groups, const struct cause *cause,
				  struct snapshot *snapshot);
/* Says that the search for a holder found none, in the finding that the search was for. */
void findings_add_holder_evidence(struct snapshot *snapshot, const struct process *process);
