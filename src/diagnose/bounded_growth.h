/*
 * Looks for evidence that growth is bounded. Such evidence turns a `leak` into a `growth` finding,
 * but only for a limited time or size.
 */
#pragma once

#include "diagnose/causes.h"

/* Whether a recently started process has imported or loaded anything since `since_s`. */
bool subject_is_starting(const struct groups *groups, const struct subject *subject,
			 double since_s);

void cause_allow_for_start_up(const struct groups *groups, struct cause *cause);
/* Marks the cause as bounded if its holder has a size limit, or if some code empties it. */
void cause_allow_for_holder(const struct groups *groups, const struct snapshot *sample,
			    struct cause *cause);
/*
 * For a leak with no cause. Python and its libraries have many small caches that fill slowly, so
 * growth that is too small even for a plateau is not yet called a leak.
 */
void cause_allow_for_small_cache(const struct snapshot *sample, struct cause *cause);
