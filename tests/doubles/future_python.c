/* A test double of a CPython from the future: it has the exports, and leaks at each line of input.
 */
#include <stdio.h>
#include <stdlib.h>

const unsigned long Py_Version = 0x036300f0;
char _PyRuntime[4096], PyCode_Type[512];
void *volatile kept;

__attribute__((noinline)) void PyEval_EvalCode(void)
{
	kept = malloc(100000);
}

int main(void)
{
	char line[64];

	setlinebuf(stdout);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		PyEval_EvalCode();
		puts("done");
	}
	return 0;
}
