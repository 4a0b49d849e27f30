/* Adds census data to each peak, and reports peaks that leave too little room on a GPU. */
#pragma once

#include "model/snapshot.h"

/*
 * Assigns roles to the tensors that are older than the traced step, and fills in each peak's
 * `room_bytes`, `batch_times` and remedies.
 */
void peaks_complete(struct snapshot *sample);
/*
 * Adds a near_limit finding for each peak that leaves too little room. Call it after the findings
 * of GPU growth have been added.
 */
void peaks_add_findings(struct snapshot *sample);
/* Appends a sentence on the remedy that saves most, if there is one. Returns whether there is. */
bool peak_advise(GString *out, const struct snapshot *sample, const struct peak *peak);
