/* Takes each event from the kernel to the part that it is for. */
#pragma once

#include "collect/blocks.h"
#include "collect/scans.h"
#include "collect/sightings.h"

struct intake {
	struct members members;
	struct scans scans;
	struct sightings sightings;
	struct block_limit block_limit;
	u64 tidying_due_ns;
};

/* Handles all that was sent before this call, and does the chores that come of it. */
void intake_poll(struct intake *intake);
