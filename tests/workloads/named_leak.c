/* Leaks steadily, under a process name that would break a careless format. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define BLOCK_BYTES (100 << 10)
#define BLOCK_COUNT 10000

void *volatile kept[BLOCK_COUNT];

int main(void)
{
	prctl(PR_SET_NAME, "\"\n;\xff内存");
	printf("ready %d\n", getpid());
	fflush(stdout);
	for (int i = 0; i < BLOCK_COUNT; i++) {
		kept[i] = malloc(BLOCK_BYTES); /* CULPRIT */
		memset(kept[i], 1, BLOCK_BYTES);
		usleep(15000);
	}
	pause();
}
