/*
 * The GPUs of one process. An *ordinal* is the process's own number for a GPU (cuda:N), and a
 * *device* is the machine's number for it. The tracker records memory by ordinal, which is always
 * known, so the device can be found or corrected later.
 */
#pragma once

#include "collect/cuda/device_numbers.h"
#include "model/device.h"
#include "model/observation.h"
#include "target/gpu_monitor.h"

struct place {
	bool on_host;
	s32 ordinal; /* or UNKNOWN */
};

/* A memory pool or an allocator, and where its memory is. */
struct placed {
	u64 handle;
	struct place place;
};

/* What the process is known to hold on each of its GPUs. */
struct holdings {
	u64 time_ns;
	s64 bytes[MAX_DEVICES];
};

/*
 * How many past readings of the process's GPU bytes are kept: enough to cover the wait for a late
 * answer from NVML.
 */
#define KEPT_HOLDINGS 8

struct gpu_devices {
	struct gpu_monitor *monitor;
	pid_t pid;
	pid_t host_pid;  /* its pid in the initial pid namespace, which older drivers report */
	bool in_use;     /* the process has the driver loaded, or has used a GPU */
	bool has_news;   /* it may have begun to use a GPU since NVML was last asked */
	bool is_watched; /* it uses a GPU, and so keeps NVML open */
	bool has_asked;  /* NVML was asked about the process since the last update */
	int node_fd;     /* its descriptor of a device node, or -1 */
	u64 node_search_ns;
	bool has_setup;
	struct cuda_setup setup;
	struct holdings holdings[KEPT_HOLDINGS]; /* the latest first */
	u64 surveyed_ns;   /* time of the last NVML reading that was used as evidence */
	device_set listed; /* the devices on which that reading listed the process */
	struct numbering numbering;
};

void gpu_devices_open(struct gpu_devices *devices, struct gpu_monitor *monitor, pid_t pid);
void gpu_devices_close(struct gpu_devices *devices);

/* Notes that the process uses that ordinal, and returns it; UNKNOWN if it is out of range. */
s32 gpu_devices_use(struct gpu_devices *devices, u32 ordinal);
/* Like gpu_devices_use(), but UNKNOWN is accepted, and resolved if the process has only one GPU. */
s32 gpu_devices_use_current(struct gpu_devices *devices, s32 ordinal);
/*
 * Asks NVML about the GPUs if the process uses any, and compares the result with what the process
 * holds on each ordinal. `held_bytes` is NULL once the process has exited.
 */
void gpu_devices_update(struct gpu_devices *devices, const s64 held_bytes[MAX_DEVICES]);

/*
 * Whether NVML has found the process on a GPU. If not, NVML is asked again, at most once between
 * two updates.
 */
bool gpu_devices_is_listed(struct gpu_devices *devices);

/* The device to report, as model/device.h defines it. `ordinal` may be UNKNOWN. */
s32 gpu_devices_number(const struct gpu_devices *devices, s32 ordinal);
/*
 * Appends a struct device_reading for each of its GPUs, from the latest NVML reading. Returns why
 * some figures are missing, or NULL.
 */
const char *gpu_devices_list(const struct gpu_devices *devices, GArray *readings);
/* Adds notes on why figures are missing, and on each ordinal whose device is not known. */
void gpu_devices_note(const struct gpu_devices *devices, struct snapshot *snapshot);

/*
 * Returns the process's next record in the latest NVML reading. Pass NULL as `use` to get the
 * first.
 */
const struct gpu_use *gpu_next_use(const struct gpu_devices *devices, const struct gpu_use *use);
