/* How closely each layer of a process is followed, and when it last started afresh. */
#pragma once

#include "tracker/process.h"

/* Fills in the mode of `out`, and the mode and generation of each of its layers. */
void modes_describe(const struct tracker_options *options, const struct tracked_process *process,
		    struct process *out);
