/* Recovers the state that events did not report, because they were lost or never sent. */
#pragma once

#include "collect/event_dispatch.h"

/* Initialise it to zero. */
struct recovery {
	u64 handled_drops[DROP_COUNT];
	u64 members_due_ns, resync_due_ns, reread_due_ns;
};

/* Adds the target's processes that are missing. */
void recovery_find_members(struct dispatch *dispatch);
/* Recovers from lost events. The expensive steps are rate-limited unless `force` is set. */
void recovery_run(struct recovery *recovery, struct dispatch *dispatch, u64 now_ns, bool force);
