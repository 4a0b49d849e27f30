/* Finds out what no event has told us, since it was lost or never sent. */
#pragma once

#include "collect/event_dispatch.h"

/* All zeros at first. */
struct recovery {
	u64 handled_drops[DROP_COUNT];
	u64 members_due_ns, resync_due_ns, reread_due_ns;
};

/* Adds the target's processes that are missing. */
void recovery_find_members(struct dispatch *dispatch);
/* Makes good the events that were lost, as far as that is cheap or `force` is set. */
void recovery_run(struct recovery *recovery, struct dispatch *dispatch, u64 now_ns, bool force);
