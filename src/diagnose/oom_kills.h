/* Puts a kill into words. */
#pragma once

#include "model/snapshot.h"

/* Adds a finding for each kill among the snapshot's incidents. */
void findings_from_incidents(struct snapshot *snapshot);
