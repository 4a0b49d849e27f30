/* Every event source in one object, since they share the maps and the unwinders. */
#include "bpf/arch/x86_64/faults.bpf.h"
#include "bpf/arch/x86_64/fork_tmpfs_samples.bpf.h"
#include "bpf/arch/x86_64/mappings.bpf.h"
#include "bpf/arch/x86_64/uprobes.bpf.h"
#include "bpf/processes.bpf.h"

/* The kernel lets only GPL-compatible programs read a process's memory. */
char LICENSE[] SEC("license") = "Dual BSD/GPL";
