/* The imbalance finding: a rank that holds much more than its peers, because of one owner. */
#pragma once

#include "model/snapshot.h"

/*
 * It needs no history, so it also serves a report that is merged from several recordings. Where a
 * census is missing or out of date, it adds a suspicion of that kind, which asks for one.
 */
void imbalance_add_findings(struct snapshot *snapshot);
