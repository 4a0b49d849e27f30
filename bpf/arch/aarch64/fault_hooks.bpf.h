/* The hook on page faults. It is given the address and the exception syndrome register. */
#pragma once

#define SYNDROME_CLASS(syndrome) ((syndrome) >> 26 & 0x3f)
#define CLASS_USER_INSTRUCTION 0x20
#define CLASS_KERNEL_DATA 0x25
#define STATUS_TYPE 0x3c
#define STATUS_TRANSLATION 0x04
#define STATUS_PERMISSION 0x0c
#define SYNDROME_WRITE (1 << 6)
#define SYNDROME_CACHE_MAINTENANCE (1 << 8)
/* The top byte of an address may hold a tag. The bit below it is set for the kernel's addresses. */
#define KERNEL_ADDRESS (1ULL << 55)

SEC(FAULT_HOOK)
int fault_any(__u64 *arguments)
{
	__u64 address = arguments[0], syndrome = arguments[1], type = syndrome & STATUS_TYPE;
	bool writes = SYNDROME_CLASS(syndrome) != CLASS_USER_INSTRUCTION &&
		      (syndrome & (SYNDROME_WRITE | SYNDROME_CACHE_MAINTENANCE)) == SYNDROME_WRITE;

	/* While page faults are disabled, no page is brought in. */
	if (address & KERNEL_ADDRESS || (type != STATUS_TRANSLATION && type != STATUS_PERMISSION) ||
	    (SYNDROME_CLASS(syndrome) == CLASS_KERNEL_DATA &&
	     bpf_get_current_task_btf()->pagefault_disabled))
		return 0;
	return on_fault(address % KERNEL_ADDRESS, (type == STATUS_PERMISSION ? FAULT_PRESENT : 0) |
							  (writes ? FAULT_WRITE : 0));
}
