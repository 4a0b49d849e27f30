/* The tracking mode of each layer (exact, sampled or windowed), and when its tracking restarted. */
#pragma once

#include "tracker/process.h"

/*
 * Fills in the tracking mode of `out`, and the mode and restart count (`generation`) of each of its
 * layers.
 */
void modes_describe(const struct tracker_options *options, const struct tracked_process *process,
		    struct process *out);
