/*
 * Loads for the benchmark: load pair|mixed|threads|faults|syscalls|sockets|maps|spawns|idle [MS].
 * Each but the last prints `ns N`, the time that one operation took, every MS (100). `COUNT SIZE`
 * on stdin makes it keep blocks.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
	THREADS = 8,
	BATCH = 256,
	SLOTS = 256,
	TABLE_WORDS = 1 << 16,
	LOOKUPS = 100000,
	FAULT_BYTES = 8 << 20,
	PAGE = 4096
};

static struct {
	_Alignas(64) volatile long operations;
} counts[THREADS];

static double period_s = 0.1;

static __thread void *volatile sink;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

__attribute__((noinline)) static long pairs(void)
{
	for (int i = 0; i < BATCH; i++) {
		sink = malloc(64);
		free(sink);
	}
	return BATCH;
}

/* Allocates about as often as the default budget can follow, so that all of it is spent. */
static long mixed(void)
{
	static volatile unsigned table[TABLE_WORDS];
	static unsigned state = 1;

	for (int i = 0; i < LOOKUPS; i++) {
		state = state * 1103515245 + 12345;
		table[state >> 8 & (TABLE_WORDS - 1)] += state;
	}
	sink = malloc(64);
	free(sink);
	return 1;
}

static long churn(void)
{
	static __thread void *slots[SLOTS];
	static __thread unsigned state = 1;

	for (int i = 0; i < BATCH; i++) {
		state = state * 1103515245 + 12345;
		void **slot = &slots[state >> 16 & (SLOTS - 1)];

		free(*slot);
		*slot = malloc(16 + (state >> 8 & 1023));
	}
	return BATCH;
}

static void touch_new_pages(size_t size)
{
	char *area = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (size_t at = 0; at < size; at += PAGE)
		area[at] = 1;
	munmap(area, size);
}

static long faults(void)
{
	touch_new_pages(FAULT_BYTES);
	return FAULT_BYTES / PAGE;
}

static long syscalls(void)
{
	for (int i = 0; i < BATCH; i++)
		syscall(SYS_getppid);
	return BATCH;
}

/* The kernel allocates and frees a buffer and its header for each message. */
static long sockets(void)
{
	static int ends[2];
	char message[256] = "";

	if (!ends[1])
		socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
	for (int i = 0; i < BATCH; i++)
		if (write(ends[0], message, sizeof(message)) < 0 ||
		    read(ends[1], message, sizeof(message)) < 0)
			exit(1);
	return BATCH;
}

static long maps(void)
{
	for (int i = 0; i < BATCH; i++)
		touch_new_pages(PAGE);
	return BATCH;
}

static long spawns(void)
{
	char *argv[] = {"/usr/bin/python3", "-c", "pass", NULL};
	pid_t child;

	return !posix_spawn(&child, argv[0], NULL, NULL, argv, NULL) && waitpid(child, NULL, 0) > 0;
}

static long idle(void)
{
	touch_new_pages(16 * PAGE);
	sink = malloc(64);
	free(sink);
	usleep(200000);
	return 0;
}

static long (*work)(void);

static void print_rate(void)
{
	static double start;
	static long before;
	double end = now();
	long total = 0;

	if (end - start < period_s)
		return;
	for (int i = 0; i < THREADS; i++)
		total += counts[i].operations;
	if (before)
		printf("ns %.3f\n", (end - start) * 1e9 / (double)(total - before));
	before = total;
	start = end;
}

/* The first thread keeps the time itself, so that a period holds whole batches. */
static void *run(void *index)
{
	for (;;) {
		counts[(long)index].operations += work();
		if (!index && work != idle)
			print_rate();
	}
	return NULL;
}

static void hold_blocks(void)
{
	char line[64], *rest;

	if (!fgets(line, sizeof(line), stdin))
		exit(0);
	long count = strtol(line, &rest, 10), size = strtol(rest, NULL, 10);

	for (long i = 0; i < count; i++)
		sink = memset(malloc(size), 1, size);
	printf("done\n");
}

static void choose(const char *name)
{
	work = !strcmp(name, "pair")       ? pairs
	       : !strcmp(name, "mixed")    ? mixed
	       : !strcmp(name, "threads")  ? churn
	       : !strcmp(name, "faults")   ? faults
	       : !strcmp(name, "syscalls") ? syscalls
	       : !strcmp(name, "sockets")  ? sockets
	       : !strcmp(name, "maps")     ? maps
	       : !strcmp(name, "spawns")   ? spawns
					   : idle;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	choose(argc > 1 ? argv[1] : "idle");
	if (argc > 2)
		period_s = strtod(argv[2], NULL) / 1000;
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (long i = 0; i < (work == churn ? THREADS : 1); i++)
		pthread_create(&thread, NULL, run, (void *)i);
	printf("ready %d\n", getpid());
	for (;;)
		hold_blocks();
}
