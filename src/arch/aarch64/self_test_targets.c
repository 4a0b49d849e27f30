/* Small assembly functions on which the tool tests uprobes and measures their cost. */
#include "probe/self_test_targets.h"

#define TRIAL(name, body)                                                                          \
	__asm__(".text\n.balign 4\n.globl " #name "\n.type " #name ", %function\n" #name           \
		":\n" body "\nret\n.size " #name ", . - " #name)

TRIAL(trial_emulated, "adr x0, .");
TRIAL(trial_stepped, "mov w0, #0");
