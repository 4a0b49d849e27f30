/* Censuses during a watch, on a thread of their own. No report ever waits for one. */
#pragma once

#include "model/censuses.h"

struct live_census;

/* What a census needs to know from the probes. */
struct probe_source {
	void *context;
	device_translator *translate;
	/* A new array of struct probed_block, no older than `age_s`, which holds their stacks. */
	GArray *(*list_blocks)(void *context, pid_t pid, double age_s);
	bool (*is_live)(void *context, pid_t pid, const struct probed_block *block);
};

/* With `seeks_holders` it also finds out which variables grow, and the lines that fill them. */
struct live_census *live_census_open(bool seeks_holders, const GPtrArray *own_names,
				     struct probe_source probes);
void live_census_close(struct live_census *live);
/* Drops the census that is under way, and returns once its memory is free. */
void live_census_cancel(struct live_census *live);

/*
 * Before a sample's diagnosis: adds the latest censuses, and what they say of its holders. In the
 * last sample no verdict may wait for more.
 */
void live_census_describe(struct live_census *live, struct snapshot *sample, bool is_last);
/* After it: starts the census that is most needed, if one is due. */
void live_census_update(struct live_census *live, const struct snapshot *snapshot);
/* Has one taken of that process next. */
void live_census_request(struct live_census *live, pid_t pid);
