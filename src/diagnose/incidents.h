/* Puts a kill or a failed GPU allocation into words. */
#pragma once

#include "model/snapshot.h"

/* Adds a finding for each of the snapshot's incidents. */
void findings_from_incidents(struct snapshot *snapshot);
