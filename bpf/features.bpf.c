/* Minimal programs with which user space tests kernel features and measures the cost of a trap. */
#include "bpf/machine.h"
#include "bpf/probe_groups.bpf.h"

__u64 hits = 0;

SEC("uprobe")
int count_single(void *context)
{
	hits++;
	return 0;
}

SEC("uprobe")
int count_grouped(void *context)
{
	hits += cookie_of_site(bpf_get_attach_cookie(context)) != UNKNOWN_SITE;
	return 0;
}

SEC("uprobe")
int count_multi(void *context)
{
	hits++;
	return 0;
}

SEC("uprobe")
int count_session(void *context)
{
	hits++;
	return 1;
}

SEC("fexit/" SYSCALL_PREFIX "shmdt")
int count_fexit(void *context)
{
	return 0;
}

SEC(FAULT_HOOK)
int count_fault(void *context)
{
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
