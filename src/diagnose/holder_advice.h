/* Advice for particular holders and owners on how to stop them from growing. */
#pragma once

#include "model/snapshot.h"

/* Adds the sentences that follow from what the holder is, and from whose code fills it. */
void advise_on_holder(GString *out, const struct holder *holder);
/* Whether the holder is an lru_cache on a method, which keeps every `self` alive. */
bool holder_is_method_cache(const struct holder *holder);
/* Returns advice for a known C++ class or for a mapping that is being filled; else NULL. */
const char *advice_for_owner(const struct census_owner *owner);
