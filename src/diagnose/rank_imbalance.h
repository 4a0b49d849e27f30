/* The imbalance finding: a rank that holds much more than its peers, because of one owner. */
#pragma once

#include "model/snapshot.h"

/*
 * This needs no history, so it also works on a report that is merged from several recordings. Where
 * a census is missing or out of date, it adds an imbalance entry to `early_growths`, which requests
 * one.
 */
void imbalance_add_findings(struct snapshot *snapshot);
