/* What the findings of one process's growth still lack, which decides on its next census. */
#pragma once

#include "model/snapshot.h"

struct growth_signs {
	bool grows, lacks_holder, lacks_line, has_unmeasured;
	bool has_verdict; /* false while the growth is only suspected */
	bool is_covered;  /* another rank grows alike, and that rank's evidence serves for both */
};

struct growth_signs growth_signs_of(const struct snapshot *snapshot, const struct process *process);
