/*
 * Finds which of the machine's GPUs each CUDA ordinal (the N of cuda:N) of a process is, by ruling
 * out the others. An ordinal gets a device number only once a single GPU is left. This reads no
 * file and no clock.
 */
#pragma once

#include "collect/cuda/layouts.h"

/* What a process held according to the tracker, and what NVML said of it at about the same time. */
struct device_evidence {
	/* The range of bytes held on each CUDA ordinal around the time of NVML's reading. */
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
	 * The sizes from which growth is measured, on this ordinal and on each device. They are
	 * used only until the device is known.
	 */
	bool has_baseline;
	s64 baseline_bytes, baseline_listed_bytes[MAX_MACHINE_DEVICES];
};

struct numbering {
	struct ordinal_state ordinals[MAX_DEVICES];
};

void numbering_open(struct numbering *numbering);
/*
 * `layouts` is an array of struct layout, the possible GPU orders. `all` is every device of the
 * machine. Pass each NVML reading only once.
 */
void numbering_update(struct numbering *numbering, const GArray *layouts, device_set all,
		      const struct device_evidence *evidence);
/* Returns the CUDA ordinal that must be that device, even if it is unused; or UNKNOWN. */
s32 numbering_ordinal_of(const struct numbering *numbering, s32 device);
