/* NVIDIA's device nodes, /dev/nvidiaN, as one process has them. None is ever opened here. */
#pragma once

#include "base/base.h"

#define GPU_MINORS 255

struct gpu_nodes {
	bool has[GPU_MINORS]; /* indexed by the N of /dev/nvidiaN */
};

/*
 * Returns the device nodes in the process's /dev. A container has only the nodes of its own GPUs. A
 * cgroup denies access to devices, but leaves their nodes visible.
 */
struct gpu_nodes gpu_nodes_present(pid_t pid);
/* Finds the nodes that the process has open. Returns the descriptor of one of them, or -1. */
int gpu_nodes_open_in(pid_t pid, struct gpu_nodes *out);
bool gpu_node_is_open_as(pid_t pid, int fd);
/* Whether the process reaches the driver through /dev/nvidiaN at all. Under WSL it does not. */
bool gpu_nodes_are_used(pid_t pid);
