/* Finds jobs that do not grow, but whose peak comes close to a cgroup's memory limit. */
#pragma once

#include "model/snapshot.h"

struct limits {
	GHashTable *by_path; /* by the path of the cgroup that has the limit */
	u64 sample;
};

void limits_init(struct limits *limits);
void limits_clear(struct limits *limits);
void limits_observe(struct limits *limits, const struct snapshot *sample);
/*
 * Adds a near_limit finding for each cgroup limit that usage comes close to, unless a finding
 * already reports growth under that limit.
 */
void limits_add_findings(const struct limits *limits, struct snapshot *sample);
