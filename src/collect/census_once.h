/* A census of each member of a target, with no probe and no watch. */
#pragma once

#include "model/snapshot.h"
#include "target/selector.h"

/* Logs why it fails. */
int census_once(const struct target_options *target, struct selector *selector,
		struct snapshot **out);
/* Adds the target's processes and their cgroups to a snapshot, from their counters alone. */
void list_processes(struct selector *selector, struct snapshot *snapshot);
