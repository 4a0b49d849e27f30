/* The totals of each process, which its groups are checked against. */
#pragma once

#include "diagnose/groups.h"

struct subject *subject_new(double now_s);
/* Its groups must be gone. */
void subject_free(struct subject *subject);
/* For when the GPU layer has started afresh: its totals fell, but nothing was freed. */
void subject_forget_driver(struct subject *subject);

/* Call once the groups hold the sample. */
void subjects_observe(struct groups *groups, const struct snapshot *sample);
