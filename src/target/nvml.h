/* What NVIDIA's management library says about the GPUs. It is optional, and loaded on first use. */
#pragma once

#include "model/snapshot.h"

#define NVML_LIBRARY "libnvidia-ml.so.1"

/* A whole GPU, or one MIG instance of it. Whole GPUs come in the order of their numbers. */
struct nvml_unit {
	void *handle;
	s32 device; /* the number that nvidia-smi shows; for an instance, its GPU's */
	s32 minor;  /* of /dev/nvidiaN, or UNKNOWN */
	bool is_instance;
	bool is_split; /* a whole GPU in MIG mode */
	char uuid[96];
	s64 total_bytes, used_bytes; /* or UNKNOWN */
	s64 reserved_bytes;          /* by the driver: neither used nor free */
};

/* One process on one unit. */
struct nvml_use {
	pid_t pid; /* in the first pid namespace on older drivers, in ours on newer ones */
	u32 unit;
	s64 bytes; /* or UNKNOWN */
	bool through_mps;
};

struct nvml_reading {
	GArray *units;       /* struct nvml_unit */
	GArray *uses;        /* struct nvml_use */
	const char *problem; /* why there is nothing, or why some uses are missing; or NULL */
};

struct nvml;

struct nvml *nvml_open(const char *library);
void nvml_close(struct nvml *nvml);

/*
 * Never NULL, and valid until the next call. Unless `fresh` is set, it repeats the latest reading
 * for a while: the longer, the more that one cost.
 */
const struct nvml_reading *nvml_read(struct nvml *nvml, bool fresh);
