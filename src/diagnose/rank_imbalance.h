/* The imbalance finding: a rank that holds much more than its peers, because of one owner. */
#pragma once

#include "model/snapshot.h"

/*
 * Adds the imbalance findings. This needs no history, so it also works on a report that is merged
 * from several recordings. Where a census is missing or out of date, it requests one by adding an
 * imbalance entry to `early_growths`.
 */
void imbalance_add_findings(struct snapshot *snapshot);
