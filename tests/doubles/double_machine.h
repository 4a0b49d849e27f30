/*
 * The machine that the doubles pretend to be. The double of libcuda writes what each process
 * holds to $GPU_DOUBLE_STATE/PID, as lines of "device bytes"; the double of NVML reads those.
 * Empty files in $GPU_DOUBLE_STATE/dev stand for the device nodes.
 *
 *   GPU_DOUBLE_REACH    the GPUs that this process's cgroup allows, as "2345"; by default "0123"
 *   GPU_DOUBLE_FASTEST  one GPU that is of a faster model than the others
 */
#pragma once

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define DOUBLE_DEVICES 8 /* that CUDA shows to one process, at most */
#define DOUBLE_DEVICE_BYTES (16LL << 30)
#define DOUBLE_CONTEXT_BYTES (300LL << 20)
#define DOUBLE_RESERVED_BYTES (400LL << 20)
#define DOUBLE_STATE_VARIABLE "GPU_DOUBLE_STATE"
#define DOUBLE_FIRST_MINOR 200 /* far from those of any real GPU that the machine may have */

static inline const char *double_reach(void)
{
	return getenv("GPU_DOUBLE_REACH") ?: "0123";
}

/* Or -1. */
static inline int double_fastest(void)
{
	return atoi(getenv("GPU_DOUBLE_FASTEST") ?: "-1");
}

/* Opens the node of a GPU, or the control node for -1. Returns -1 if there is no state folder. */
static inline int double_open_node(int device)
{
	const char *folder = getenv(DOUBLE_STATE_VARIABLE);
	char path[4096];

	if (!folder)
		return -1;
	snprintf(path, sizeof(path), "%s/dev", folder);
	mkdir(path, 0777);
	if (device < 0)
		snprintf(path, sizeof(path), "%s/dev/nvidiactl", folder);
	else
		snprintf(path, sizeof(path), "%s/dev/nvidia%d", folder,
			 DOUBLE_FIRST_MINOR + device);
	return open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0644);
}
