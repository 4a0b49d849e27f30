/* Where each thread is, and whether any of them moves. */
#pragma once

#include "census/subject.h"

/* Looks a few times over about `seconds`. Adds the threads, and returns whether none moved. */
bool census_watch_threads(struct census_subject *subject, double seconds, struct snapshot *out);
