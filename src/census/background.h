/* Takes censuses on a background thread during a watch. A report never waits for a census. */
#pragma once

#include "model/censuses.h"

struct live_census;

/* What a census needs to know from the probes. */
struct probe_source {
	void *context;
	device_translator *translate;
	/*
	 * Returns a new array of struct probed_block, for the blocks no older than `age_s`. The
	 * array keeps their stacks alive.
	 */
	GArray *(*list_blocks)(void *context, pid_t pid, double age_s);
	bool (*is_live)(void *context, pid_t pid, const struct probed_block *block);
};

/*
 * With `seeks_holders`, the censuses also find the variables that grow, and the source lines that
 * add to them.
 */
struct live_census *live_census_open(bool seeks_holders, const GPtrArray *own_names,
				     struct probe_source probes);
void live_census_close(struct live_census *live);
/* Cancels the running census, and returns once its memory has been freed. */
void live_census_cancel(struct live_census *live);

/*
 * Call before a sample is diagnosed. Adds the latest censuses to the sample, and the sizes that
 * they measured to its holders (the variables that keep growing memory). `is_last` marks the final
 * sample, in which no verdict may wait for another census.
 */
void live_census_describe(struct live_census *live, struct snapshot *sample, bool is_last);
/* Call after the diagnosis. Starts the most urgent census, if one is due. */
void live_census_update(struct live_census *live, const struct snapshot *snapshot);
/* Makes this process the next one to get a census. */
void live_census_request(struct live_census *live, pid_t pid);
