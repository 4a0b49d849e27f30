/* Which of a process's growing variables holds the memory of each finding. */
#pragma once

#include "model/snapshot.h"

/* Sets `holder` and `kept_at` of the findings, and puts the holders in order. */
void findings_match_holders(struct snapshot *snapshot);
