/* NVIDIA's device nodes, /dev/nvidiaN, as one process has them. None is ever opened here. */
#pragma once

#include "base/base.h"

#define GPU_MINORS 255

struct gpu_nodes {
	bool has[GPU_MINORS]; /* by N */
};

/*
 * The nodes in the process's /dev. A container has only its own; a cgroup hides devices but not
 * their nodes.
 */
struct gpu_nodes gpu_nodes_present(pid_t pid);
/* Finds the nodes that the process has open. Returns the descriptor of one of them, or -1. */
int gpu_nodes_open_in(pid_t pid, struct gpu_nodes *out);
bool gpu_node_is_open_as(pid_t pid, int fd);
/* Whether the driver is reached through these nodes at all. Under WSL, for one, it is not. */
bool gpu_nodes_are_used(pid_t pid);
