/*
 * A job for a cgroup or a container. Each line on stdin is a number of 64 KiB blocks to leak, or
 * "steadily" to leak 4 MiB a second until it is killed.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define BLOCK_BYTES 65536
#define BLOCK_PERIOD_NS (1000000000 / 64)

static void *volatile last_block;

static __attribute__((noinline)) void leak_block(void)
{
	last_block = memset(malloc(BLOCK_BYTES), 1, BLOCK_BYTES); /* CULPRIT */
}

static void leak_steadily(void)
{
	struct timespec due;

	clock_gettime(CLOCK_MONOTONIC, &due);
	for (;;) {
		leak_block();
		due.tv_nsec += BLOCK_PERIOD_NS;
		due.tv_sec += due.tv_nsec / 1000000000;
		due.tv_nsec %= 1000000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
	}
}

int main(void)
{
	char line[32];

	setvbuf(stdout, NULL, _IOLBF, 0);
	printf("ready %d\n", getpid());
	while (fgets(line, sizeof(line), stdin)) {
		last_block = malloc(1); /* PING */
		if (!strcmp(line, "steadily\n"))
			leak_steadily();
		for (long left = strtol(line, NULL, 10); left > 0; left--)
			leak_block();
		puts("done");
	}
	return 0;
}
