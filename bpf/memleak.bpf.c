/* Every event source in one object, since they share the maps and the unwinders. */
#include "bpf/faults_x86_64.bpf.h"
#include "bpf/mappings_x86_64.bpf.h"
#include "bpf/processes.bpf.h"
#include "bpf/uprobes_x86_64.bpf.h"

/* The kernel lets only GPL-compatible programs read a process's memory. */
char LICENSE[] SEC("license") = "Dual BSD/GPL";
