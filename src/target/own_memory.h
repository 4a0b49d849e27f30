/* Our own memory, and the limits that we are under. */
#pragma once

#include "base/memory_quota.h"

struct own_memory;

/* Starts the allowance, and makes us the kernel's first choice if it must kill for memory. */
struct own_memory *own_memory_open(void);
void own_memory_close(struct own_memory *own);
/* Makes us the first choice, or puts us back where our caller had us. */
void own_memory_offer_for_kill(struct own_memory *own, bool is_first_choice);
