/* What is known of particular holders, and how each is kept from growing. */
#pragma once

#include "model/snapshot.h"

/* Adds the sentences that follow from what the holder is, and from whose code fills it. */
void advise_on_holder(GString *out, const struct holder *holder);
/* Whether it is a method's cache, which keeps objects that their users take to be gone. */
bool holder_is_method_cache(const struct holder *holder);
/* For a C++ class, or a mapping that is being filled; or NULL. */
const char *advice_for_owner(const struct census_owner *owner);
