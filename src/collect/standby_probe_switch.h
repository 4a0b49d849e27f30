/* Puts processes on standby and wakes them, as the diagnosis asks. */
#pragma once

#include "collect/event_dispatch.h"

/*
 * Takes the probes off processes whose memory is flat, and puts them on growing ones. Returns
 * whether no process has probes.
 */
bool standby_steer(struct dispatch *dispatch, const struct snapshot *judged);
/* Adds the note that says which jobs are on standby. */
void standby_note(struct snapshot *snapshot);
