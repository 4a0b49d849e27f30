/*
 * A *layout* is one way in which CUDA may have given ordinals to the machine's GPUs in a process.
 * Several can fit what is visible from outside: we cannot see which devices a cgroup hides, whether
 * a variable was set before CUDA started or after, or which of two models CUDA thinks faster.
 */
#pragma once

#include "bpf/driver_abi.h"
#include "target/gpu_device_files.h"
#include "target/gpu_readings.h"

/* A set of devices, with one bit for each number. */
typedef u64 device_set;

#define MAX_MACHINE_DEVICES 64

static inline device_set device_set_of(s32 device)
{
	return device >= 0 && device < MAX_MACHINE_DEVICES ? 1ULL << device : 0;
}

/* The head of a loop: `for (EACH_DEVICE(device, set))`. */
#define EACH_DEVICE(device, set)                                                                   \
	s32 device = device_set_next(set, 0);                                                      \
	device != UNKNOWN;                                                                         \
	device = device_set_next(set, device + 1)

static inline s32 device_set_next(device_set set, s32 from)
{
	return from < MAX_MACHINE_DEVICES && set >> from ? from + __builtin_ctzll(set >> from)
							 : UNKNOWN;
}

/* Returns the set's only device, or UNKNOWN if it does not have exactly one. */
static inline s32 device_set_single(device_set set)
{
	return __builtin_popcountll(set) == 1 ? __builtin_ctzll(set) : UNKNOWN;
}

struct layout {
	device_set at[MAX_DEVICES]; /* what each ordinal may be; empty past the last one */
};

struct cuda_variables {
	char *visible; /* CUDA_VISIBLE_DEVICES, or NULL */
	bool in_bus_order;
};

/* The settings that decide how CUDA numbers a process's GPUs, as far as they can be read. */
struct cuda_setup {
	bool is_known; /* false if its current environment could not be read */
	struct cuda_variables at_start, current;
	char *slurm_gpus; /* the machine's numbers for the GPUs of its step or job; or NULL */
	struct gpu_nodes present, open;
};

void cuda_setup_read(pid_t pid, struct cuda_setup *out);
void cuda_setup_clear(struct cuda_setup *setup);
/* Whether CUDA_VISIBLE_DEVICES leaves the process at most one GPU. */
bool cuda_setup_shows_one(const struct cuda_setup *setup);

/* Returns the numbers that Slurm gives to the process's GPUs; empty outside Slurm. */
device_set cuda_setup_slurm_numbers(const struct cuda_setup *setup);

/* Returns a new array of each struct layout that fits the setup; empty if the setup is unknown. */
GArray *layouts_of(const struct cuda_setup *setup, const GArray *units);
device_set all_devices(const GArray *units);
