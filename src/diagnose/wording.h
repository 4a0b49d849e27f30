/* Turns a cause into a finding, with its message, evidence and advice. */
#pragma once

#include "diagnose/causes.h"

/* The finding's strings belong to `snapshot`. */
struct finding finding_from_cause(const struct groups *groups, const struct cause *cause,
				  struct snapshot *snapshot);
