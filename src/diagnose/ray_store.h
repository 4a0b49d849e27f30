/* Finds what keeps the objects in Ray's store. That is often in another process than their writer.
 */
#pragma once

#include "diagnose/causes.h"

bool cause_is_ray_store(const struct cause *cause);
/*
 * Gives the growth of a store to a container that gains ObjectRefs, in any process that may use the
 * store. The cause then has that process's pid, and includes what every writer has added.
 */
void ray_store_find_holders(const struct snapshot *sample, GArray *causes);
/* Adds the processes that may use a growing store to `early_growths`, so that they are searched. */
void ray_store_request_searches(const GArray *causes, struct snapshot *sample);
