/* The peaks of a report, as JSON. */
#pragma once

#include "output/json.h"

/* A NULL peak gives null. */
void json_peak(GString *out, const char *key, GHashTable *frame_cache,
	       const struct snapshot *snapshot, const struct peak *peak);
/* Writes "peaks". A peak at a failed allocation is written with its finding instead. */
void json_peaks(GString *out, GHashTable *frame_cache, const struct snapshot *snapshot);
