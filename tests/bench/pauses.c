/*
 * pauses GIB: holds that much, and maps a page each millisecond. Each second it prints the longest
 * that one such call slept, as it does while another process holds its mmap lock.
 */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static double now_ms(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static long sleeps(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

static void *map(size_t size)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
		    -1, 0);
}

int main(int argc, char **argv)
{
	if (argc != 2 || map(strtoul(argv[1], NULL, 10) << 30) == MAP_FAILED)
		return 1;
	setlinebuf(stdout);
	printf("ready %d\n", getpid());
	for (;;) {
		double longest_ms = 0, end_ms = now_ms() + 1000;

		while (now_ms() < end_ms) {
			long before = sleeps();
			double start_ms = now_ms();

			munmap(map(4096), 4096);
			double took_ms = now_ms() - start_ms;

			if (sleeps() > before && took_ms > longest_ms)
				longest_ms = took_ms;
			usleep(1000);
		}
		printf("longest_ms %.2f\n", longest_ms);
	}
}
