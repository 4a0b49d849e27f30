/*
 * Makes more mapping calls than can be followed, between `churn` and `calm` on stdin. Meanwhile it
 * obeys `keep`, `leak small`, `leak huge`, `load PATH` (of itself, as a library) and `call`.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	PAGE = 4096,
	BUFFER = 4 << 20
};

static void *volatile sink;
static volatile int churning, huge;

void keep_block(void);

void keep_block(void)
{
	sink = malloc(1000);
}

static char *map(size_t size)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void *churn(void *page)
{
	for (;; usleep(churning ? 500 : 50000))
		for (int i = 0; i < 500 * churning; i++)
			sink = mmap(page, PAGE, PROT_NONE, /* CHURNS */
				    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	return NULL;
}

__attribute__((noinline)) static void keep(void)
{
	char *buffer = map(BUFFER); /* KEEPS */

	if (huge)
		madvise(buffer, BUFFER, MADV_HUGEPAGE);
	sink = memset(buffer, 1, BUFFER); /* FILLS */
}

__attribute__((noinline)) static void use_temporary(void)
{
	char *buffer = map(BUFFER);

	if (huge)
		madvise(buffer, BUFFER, MADV_HUGEPAGE);
	sink = memset(buffer, 2, BUFFER); /* TEMPORARY */
	usleep(250000);
	munmap(buffer, BUFFER);
}

int main(void)
{
	struct pollfd input = {STDIN_FILENO, POLLIN, 0};
	void (*loaded)(void) = keep_block;
	char line[4096];
	pthread_t thread;

	setvbuf(stdout, NULL, _IOLBF, 0);
	pthread_create(&thread, NULL, churn, map(PAGE));
	printf("ready %d\n", getpid());
	for (int leaking = 0;;) {
		if (leaking) {
			use_temporary();
			keep();
		}
		if (poll(&input, 1, leaking ? 0 : -1) <= 0)
			continue;
		if (!fgets(line, sizeof(line), stdin))
			return 0;
		line[strcspn(line, "\n")] = 0;
		churning = !strcmp(line, "churn") || (churning && strcmp(line, "calm") != 0);
		leaking |= !strncmp(line, "leak ", 5);
		huge |= !strcmp(line, "leak huge");
		if (!strcmp(line, "keep"))
			keep();
		else if (!strncmp(line, "load ", 5))
			loaded = dlsym(dlopen(line + 5, RTLD_NOW), "keep_block");
		else if (!strcmp(line, "call"))
			loaded();
		printf("done\n");
	}
}
