/* Every event source in one object, since they share the maps and the unwinders. */
#include "bpf/faults.bpf.h"
#include "bpf/fork_and_tmpfs_write_stacks.bpf.h"
#include "bpf/kernel_memory.bpf.h"
#include "bpf/mappings.bpf.h"
#include "bpf/processes.bpf.h"
#include "bpf/uprobes.bpf.h"

/* The kernel lets only GPL-compatible programs read a process's memory. */
char LICENSE[] SEC("license") = "Dual BSD/GPL";
