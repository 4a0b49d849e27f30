/* Attaches and detaches the page-fault hooks, which serve every process, without making anyone
 * wait. */
#pragma once

#include "probe/kernel.h"

struct fault_switch;

/* The hooks are attached at first. */
struct fault_switch *fault_switch_open(struct kernel *kernel);
void fault_switch_close(struct fault_switch *hooks);

void fault_switch_want(struct fault_switch *hooks, bool attached);
bool fault_switch_is_on(struct fault_switch *hooks);
/* The latest time at which a fault would have gone unseen, or 0 if there has been none. */
u64 fault_switch_gap_ns(struct fault_switch *hooks);
