/* An *ordinal* is a process's own number for a GPU. A *device* is the machine's, as NVML has it. */
#pragma once

#include "bpf/driver_abi.h"
#include "target/nvml.h"

struct place {
	bool on_host;
	s32 ordinal; /* or UNKNOWN */
};

/* A memory pool or an allocator, and where its memory is. */
struct placed {
	u64 handle;
	struct place place;
};

struct gpu_devices {
	struct nvml *nvml;
	pid_t pid;
	pid_t host_pid; /* in the first pid namespace, by which older drivers list a process */
	bool in_use;    /* the process has the driver loaded, or has used a GPU */
	bool listed;
	u32 visible_count; /* 0 if unknown */
	s32 visible[MAX_DEVICES];
	s32 resolved[MAX_DEVICES]; /* by ordinal; UNKNOWN until it is first used */
	bool guessed;
};

void gpu_devices_open(struct gpu_devices *devices, struct nvml *nvml, pid_t pid);
/* UNKNOWN for an ordinal that is out of range. */
s32 gpu_device_at(struct gpu_devices *devices, u32 ordinal);
/* Takes UNKNOWN too, and then answers only if the process has just one device. */
s32 gpu_device_of(struct gpu_devices *devices, s32 ordinal);
/* The next of NVML's records about the process after `use`, which is NULL at first. */
const struct nvml_use *gpu_next_use(const struct gpu_devices *devices,
				    const struct nvml_reading *reading, const struct nvml_use *use);

static inline const struct nvml_unit *gpu_unit_of(const struct nvml_reading *reading,
						  const struct nvml_use *use)
{
	return &g_array_index(reading->units, struct nvml_unit, use->unit);
}
