/* Writes the findings for processes that the kernel's OOM killer ended. */
#pragma once

#include "model/snapshot.h"

/* Adds a finding for each kill among the snapshot's incidents. */
void findings_from_incidents(struct snapshot *snapshot);
