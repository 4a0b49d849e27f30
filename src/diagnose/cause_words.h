/* The fixed text for each kind of cause. Any member may be NULL. */
#pragma once

#include "model/snapshot.h"

struct cause_words {
	const char *noun;          /* names the memory, instead of the layer's noun */
	const char *reason;        /* the evidence for this cause */
	const char *census_change; /* completes "Between censuses, ... by RATE." */
	/* completes "The census found this line's recent allocations ..." */
	const char *census_owner;
	const char *holder_verb; /* follows the holder's name, before the advice */
	const char *advice;
	const char *python_advice; /* replaces `advice` for a Python process */
	const char *tensor_advice; /* replaces both for tensors in a Python process */
};

extern const struct cause_words cause_words[CAUSE_KIND_COUNT];
