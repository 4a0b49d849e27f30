/* At each line of input, leaks 16 blocks so large that glibc maps each by itself. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *volatile last;

int main(void)
{
	char line[16];

	setvbuf(stdout, NULL, _IOLBF, 0);
	for (puts("ready"); fgets(line, sizeof(line), stdin); puts("done")) {
		for (int i = 0; i < 16; i++) {
			last = malloc(4 << 20);   /* CULPRIT */
			memset(last, 1, 4 << 20); /* TOUCHES */
		}
	}
	return 0;
}
