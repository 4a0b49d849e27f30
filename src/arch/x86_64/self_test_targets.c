/* Small assembly functions on which the tool tests uprobes and measures their cost. */
#include "probe/self_test_targets.h"

#define TRIAL(name, body)                                                                          \
	__asm__(".text\n.globl " #name "\n.type " #name ", @function\n" #name ":\n" body           \
		"\nret\n.size " #name ", . - " #name)

TRIAL(trial_emulated, "push %rbp\npop %rbp");
TRIAL(trial_stepped, "xor %eax, %eax");
