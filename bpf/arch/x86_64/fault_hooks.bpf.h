/*
 * The hooks on page faults. x86's error code already uses the bits FAULT_PRESENT and FAULT_WRITE.
 */
#pragma once

SEC(FAULT_HOOK)
int fault_user(__u64 *arguments)
{
	return on_fault(arguments[0], arguments[2]);
}

/* The kernel touches a page for the process, as in read(). */
SEC("raw_tp/page_fault_kernel")
int fault_kernel(__u64 *arguments)
{
	/*
	 * While page faults are disabled, no page is brought in. Failed reads by our own BPF
	 * programs cause such faults.
	 */
	if ((__s64)arguments[0] < 0 || bpf_get_current_task_btf()->pagefault_disabled)
		return 0;
	return on_fault(arguments[0], arguments[2]);
}
