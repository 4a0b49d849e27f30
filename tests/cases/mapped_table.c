/* A table in memory that the program has mapped itself points to every block. Nothing is lost. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	ITEMS = 100000,
	ITEM_BYTES = 100000,
	GUARD_BYTES = 65536
};

int main(void)
{
	/* The guard pages keep the kernel from merging the table with a library's globals. */
	char *mapped = mmap(NULL, ITEMS * sizeof(void *) + 2UL * GUARD_BYTES, PROT_NONE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void *volatile *items = (void *)(mapped + GUARD_BYTES);

	if (mapped == MAP_FAILED ||
	    mprotect(mapped + GUARD_BYTES, ITEMS * sizeof(void *), PROT_READ | PROT_WRITE))
		return 1;
	printf("ready %d\n", getpid());
	fflush(stdout);
	for (int i = 0; i < ITEMS; i++) {
		items[i] = memset(malloc(ITEM_BYTES), 1, ITEM_BYTES); /* CULPRIT */
		usleep(25000);
	}
}
