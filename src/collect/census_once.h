/* Takes a single census of each process of a target, without probes or continuous watching. */
#pragma once

#include "model/snapshot.h"
#include "target/selector.h"

/* On failure, logs the reason and returns a negative errno. */
int census_once(const struct target_options *target, struct selector *selector, bool may_be_brief,
		struct snapshot **out);
/* Adds the target's processes and their cgroups to a snapshot, from their counters alone. */
void list_processes(struct selector *selector, struct snapshot *snapshot);
