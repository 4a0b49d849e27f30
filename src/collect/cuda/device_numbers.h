/*
 * Finds which device each ordinal of a process is, by ruling out the others. An ordinal has a
 * number only once a single device is left. This reads no file and no clock.
 */
#pragma once

#include "collect/cuda/layouts.h"

/* What a process held according to the tracker, and what NVML said of it at about the same time. */
struct device_evidence {
	/* By ordinal, around NVML's reading. */
	s64 least_bytes[MAX_DEVICES], most_bytes[MAX_DEVICES];
	device_set listed;                     /* devices on which NVML lists the process */
	s64 listed_bytes[MAX_MACHINE_DEVICES]; /* by device; or UNKNOWN */
};

struct ordinal_state {
	bool is_used;
	s32 device;            /* or UNKNOWN */
	device_set candidates; /* the devices that it may be, even if it is not used */
	u32 contradictions;    /* NVML readings in a row that ruled `device` out */
	/*
	 * Until its device is known: the sizes from which its growth and each device's are
	 * measured.
	 */
	bool has_baseline;
	s64 baseline_bytes, baseline_listed_bytes[MAX_MACHINE_DEVICES];
};

struct numbering {
	struct ordinal_state ordinals[MAX_DEVICES];
};

void numbering_open(struct numbering *numbering);
/* `layouts` has struct layout, and `all` is every device. Give each NVML reading only once. */
void numbering_update(struct numbering *numbering, const GArray *layouts, device_set all,
		      const struct device_evidence *evidence);
/* The ordinal that must be that device, used or not; or UNKNOWN. */
s32 numbering_ordinal_of(const struct numbering *numbering, s32 device);
