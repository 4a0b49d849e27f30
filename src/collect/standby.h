/* Puts processes on standby and wakes them, as the diagnosis asks. */
#pragma once

#include "collect/event_dispatch.h"

/* Returns whether all are now on standby. */
bool standby_steer(struct dispatch *dispatch, const struct snapshot *judged);
/* Adds the note that says which jobs are on standby. */
void standby_note(struct snapshot *snapshot);
