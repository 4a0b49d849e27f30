/* Says what the evidence for a cause's `why` is. */
#pragma once

#include "diagnose/causes.h"

/* For one that still grows. It may add nothing. */
void describe_reason(GString *out, const struct groups *groups, const struct cause *cause);
