/* Attaches and detaches the hooks that serve every process, without blocking the caller. */
#pragma once

#include "probe/bpf_object.h"

struct hook_switch;

/* The hooks must already be attached, as kernel_open() leaves them. */
struct hook_switch *hook_switch_open(struct kernel *kernel, enum source source);
void hook_switch_close(struct hook_switch *hooks);

/* Call it often: if attaching has failed, a later call tries again. */
void hook_switch_want(struct hook_switch *hooks, bool attached);
/* Whether the hooks are being attached or detached. */
bool hook_switch_is_busy(struct hook_switch *hooks);
bool hook_switch_is_on(struct hook_switch *hooks);
/* The latest time at which an event would have gone unseen, or 0 if there has been none. */
u64 hook_switch_gap_ns(struct hook_switch *hooks);
