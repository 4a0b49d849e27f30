/*
 * Allocates at the leaves of a tree of calls, each of which has a stack of its own. A line on stdin
 * says what to do: `keep N` keeps N blocks, `free` frees them, and `churn` allocates without end.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	DEPTH = 30,
	MOST_KEPT = 1 << 20
};

static void *kept[MOST_KEPT];
static void *volatile sink;

/* NOLINTNEXTLINE(misc-no-recursion) */
__attribute__((noinline)) static void *walk(unsigned path, int depth)
{
	void *block;

	if (!depth) {
		block = malloc(64); /* ALLOCATES */
		sink = block;
	} else if (path & 1) {
		block = walk(path >> 1, depth - 1);
		__asm__ volatile("nop");
	} else {
		block = walk(path >> 1, depth - 1);
		__asm__ volatile("nop; nop");
	}
	return block;
}

int main(void)
{
	unsigned path = 0, count = 0;
	char line[32];

	setvbuf(stdout, NULL, _IOLBF, 0);
	printf("ready %d\n", getpid());
	while (fgets(line, sizeof(line), stdin)) {
		long wanted = strncmp(line, "keep ", 5) ? 0 : strtol(line + 5, NULL, 10);

		for (; wanted > 0 && count < MOST_KEPT; wanted--)
			kept[count++] = walk(path++, DEPTH);
		while (count && !strcmp(line, "free\n"))
			free(kept[--count]);
		printf("done\n");
		while (!strcmp(line, "churn\n"))
			free(walk(path++, DEPTH));
	}
	return 0;
}
