/* With no probes all of a process's growth is one cause with no stack. Only holders tell it apart.
 */
#pragma once

#include "diagnose/causes.h"

/* Marks the causes as having no line, before they are explained. */
void unprobed_mark(GArray *causes);
/* Once they are explained: gives another holder the part of a leak that its own leaves over. */
void unprobed_divide(const struct snapshot *sample, GArray *causes);
