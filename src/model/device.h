/*
 * Defines the `device` value of a row, account, segment, owner or finding. A value of 0 or more is
 * the GPU's number in nvidia-smi. Until that number is known the device is *unnumbered*: a value
 * below UNKNOWN encodes the process's own ordinal for it. UNKNOWN means that neither is known.
 */
#pragma once

#include "model/snapshot.h"

static inline bool device_is_numbered(s32 device)
{
	return device >= 0;
}

static inline s32 device_unnumbered(u32 ordinal)
{
	return UNKNOWN - 1 - (s32)ordinal;
}

/* Returns the process's own ordinal for an unnumbered device, and UNKNOWN for any other. */
static inline s32 device_ordinal(s32 device)
{
	return device < UNKNOWN ? UNKNOWN - 1 - device : UNKNOWN;
}

#define GPU_PROBLEM_NOTE "each process's total on a GPU is unknown: %s"

struct device_name {
	char text[24];
};

/* "GPU 4", "cuda:2" or "an unknown GPU". */
static inline struct device_name device_name(s32 device)
{
	struct device_name name = {"an unknown GPU"};

	if (device_is_numbered(device))
		g_snprintf(name.text, sizeof(name.text), "GPU %d", device);
	else if (device != UNKNOWN)
		g_snprintf(name.text, sizeof(name.text), "cuda:%d", device_ordinal(device));
	return name;
}

/*
 * Returns the device as a label value: "4" or "unknown". Consumers sum by label across processes,
 * so a process's own ordinal cannot be used.
 */
static inline struct device_name device_label(s32 device)
{
	struct device_name name = {"unknown"};

	if (device_is_numbered(device))
		g_snprintf(name.text, sizeof(name.text), "%d", device);
	return name;
}
