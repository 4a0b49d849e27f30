/* Writes the sentences of a finding that give the evidence for its cause (`cause->why`). */
#pragma once

#include "diagnose/causes.h"

/* Appends the evidence for a cause whose memory still grows. It may append nothing. */
void describe_reason(GString *out, const struct groups *groups, const struct cause *cause);
