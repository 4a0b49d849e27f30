/* A *survey* is what the vendor's management library reports about all GPUs at one moment. */
#pragma once

#include "model/snapshot.h"

#define MAX_GPU_UNITS 4096
#define MAX_GPU_USES 65536

/* A whole GPU, or one MIG instance of it. Whole GPUs come in the order of their numbers. */
struct gpu_unit {
	s32 device; /* the number that nvidia-smi shows; for an instance, its GPU's */
	s32 minor;  /* the N of /dev/nvidiaN, or UNKNOWN */
	bool is_instance;
	bool is_split; /* a whole GPU in MIG mode */
	/* The GPU has no memory of its own, like the GB10. Its total is UNKNOWN. */
	bool shares_host_memory;
	char uuid[96], model[96];
	s64 total_bytes, used_bytes; /* or UNKNOWN */
	s64 reserved_bytes;          /* reserved by the driver: neither used nor free */
};

/* The memory that one process uses on one GPU or MIG instance. */
struct gpu_use {
	pid_t pid; /* in the initial pid namespace on older drivers, in ours on newer ones */
	u32 unit;
	s64 bytes; /* or UNKNOWN */
	bool through_mps;
};

#define GPU_PROBLEM_BYTES 256

struct gpu_survey {
	GArray *units;                   /* struct gpu_unit */
	GArray *uses;                    /* struct gpu_use */
	char problem[GPU_PROBLEM_BYTES]; /* why figures are missing; or empty */
	u64 asked_ns;                    /* when the figures were requested; 0 if there are none */
	bool is_awaited; /* a newer reading has been requested, and is not yet overdue */
};

static inline struct gpu_survey gpu_survey_new(void)
{
	return (struct gpu_survey){.units = array_new(struct gpu_unit),
				   .uses = array_new(struct gpu_use)};
}

static inline void gpu_survey_clear(struct gpu_survey *survey)
{
	g_array_unref(survey->units);
	g_array_unref(survey->uses);
}

static inline const struct gpu_unit *gpu_unit_of(const struct gpu_survey *survey,
						 const struct gpu_use *use)
{
	return &g_array_index(survey->units, struct gpu_unit, use->unit);
}
