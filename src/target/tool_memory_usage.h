/* Measures memleak-gpu's own memory and the limits that apply to it. */
#pragma once

#include "base/memory_quota.h"

struct own_memory;

/* Starts the memory quota, and makes this process the OOM killer's first choice. */
struct own_memory *own_memory_open(void);
void own_memory_close(struct own_memory *own);
/* Makes this process the OOM killer's first choice, or restores the inherited oom_score_adj. */
void own_memory_offer_for_kill(struct own_memory *own, bool is_first_choice);
