/* A workload says `ready`, then answers each line of its input with `done` and a number. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Keeps the compiler from dropping an allocation, and its call from becoming a jump. */
static inline void *keep(void *block)
{
	__asm__ volatile("" : "+r"(block) : : "memory");
	return block;
}

static inline void require(int condition)
{
	if (!condition)
		abort();
}

static inline int serve(long (*step)(const char *line))
{
	static char input[BUFSIZ], output[BUFSIZ], line[4096];

	setvbuf(stdin, input, _IOLBF, sizeof(input));
	setvbuf(stdout, output, _IOLBF, sizeof(output));
	printf("ready %d\n", getpid());
	while (fgets(line, sizeof(line), stdin)) {
		line[strcspn(line, "\n")] = '\0';
		printf("done %ld\n", step(line));
	}
	return 0;
}
