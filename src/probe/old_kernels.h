/* What Linux 5.15 to 6.0 need in place of bpf_loop() and of hash maps that grow. */
#pragma once

struct memleak_bpf;

/* As memleak_bpf__open(), but with the programs that do without bpf_loop(). */
struct memleak_bpf *old_kernels_open(void);
/*
 * Call this before loading. It preallocates all map elements, and lowers the limits of maps with
 * large ones.
 */
void old_kernels_preallocate(struct memleak_bpf *object);
