/* On one CPU, a thread that maps without pause is often preempted by one that maps too. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#include "steps.h"

enum {
	WAKE_UPS = 2000,
	SLEEP_US = 200,
	MAPPING_BYTES = 4096
};

static volatile int finished;

static void map_and_unmap(void)
{
	munmap(mmap(NULL, MAPPING_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
	       MAPPING_BYTES);
}

static void *map_while_idle(void *unused)
{
	require(!sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}));
	while (!finished)
		map_and_unmap();
	return unused;
}

static long step(const char *line)
{
	pthread_t thread;
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	finished = 0;
	require(!sched_setaffinity(0, sizeof(one), &one));
	require(!pthread_create(&thread, NULL, map_while_idle, NULL));
	for (int i = 0; i < WAKE_UPS; i++) {
		usleep(SLEEP_US);
		map_and_unmap();
	}
	finished = 1;
	return pthread_join(thread, NULL);
}

int main(void)
{
	return serve(step);
}
