/* Evidence that growth may stop. It makes a cause a `growth`, and none of it lasts for ever. */
#pragma once

#include "diagnose/causes.h"

/* Whether a young process has imported or loaded since that time. */
bool subject_is_starting(const struct groups *groups, const struct subject *subject,
			 double since_s);

void cause_allow_for_start_up(const struct groups *groups, struct cause *cause);
/* For a holder that has a bound, or that code empties. */
void cause_allow_for_holder(const struct groups *groups, const struct snapshot *sample,
			    struct cause *cause);
