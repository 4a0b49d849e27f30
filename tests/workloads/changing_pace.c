/* Allocates at a pace that a line on stdin sets: `hot`, `calm`, `keep`, `large` or `fill`. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	HELD_BYTES = 24 << 20,
	FILLERS = 20000
};

static void *volatile sink;

__attribute__((noinline)) static void keep_small(void)
{
	for (int i = 0; i < HELD_BYTES / 96; i++)
		sink = malloc(96); /* SMALL */
}

__attribute__((noinline)) static void keep_medium(void)
{
	for (int i = 0; i < HELD_BYTES / 3072; i++)
		sink = calloc(3, 1024); /* MEDIUM */
}

__attribute__((noinline)) static void keep_large(void)
{
	for (int i = 0; i < HELD_BYTES >> 20; i++)
		sink = malloc(1 << 20); /* LARGE */
}

static void obey(const char *line)
{
	if (!strcmp(line, "keep\n")) {
		keep_small();
		keep_medium();
	}
	if (!strcmp(line, "keep\n") || !strcmp(line, "large\n"))
		keep_large();
	for (int i = 0; i < FILLERS && !strcmp(line, "fill\n"); i++)
		sink = malloc(8);
}

int main(void)
{
	struct pollfd input = {STDIN_FILENO, POLLIN, 0};
	char line[32];
	int hot = 0;

	setvbuf(stdout, NULL, _IOLBF, 0);
	printf("ready %d\n", getpid());
	for (;;) {
		for (int i = 0; i < 1000 * hot; i++) {
			sink = malloc(64);
			free(sink);
		}
		if (hot)
			sink = malloc(256); /* HOT */
		if (poll(&input, 1, hot ? 0 : -1) <= 0)
			continue;
		if (!fgets(line, sizeof(line), stdin))
			return 0;
		hot = !strcmp(line, "hot\n");
		obey(line);
		printf("done\n");
	}
}
