/*
 * Leaves holes in the main arena and in those of three threads, then answers each line on stdin
 * with glibc's own figures. "trim" calls malloc_trim first; "churn" sets the threads allocating.
 */
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define THREADS 3
#define BLOCKS 400

#if !__GLIBC_PREREQ(2, 33)
#define mallinfo2 mallinfo
#endif

static pthread_barrier_t barrier;

static void make_holes(void)
{
	void *volatile blocks[BLOCKS];

	for (int i = 0; i < BLOCKS; i++) {
		size_t size = i % 2 ? 2000 : 3000 + 300 * i;

		blocks[i] = memset(malloc(size), 1, size);
	}
	for (int i = 0; i < BLOCKS; i += 2) {
		free(blocks[i]);
		/* A request that no hole fits sorts them into bins; the rest stay unsorted. */
		if (i == BLOCKS / 2)
			blocks[0] = malloc(126 * 1024);
	}
}

static void *work(void *unused)
{
	void *volatile blocks[64] = {0};
	unsigned seed = 1;

	make_holes();
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	for (;;) {
		int slot = rand_r(&seed) % 64;

		free(blocks[slot]);
		blocks[slot] = malloc(rand_r(&seed) % 20000);
	}
	return unused;
}

int main(void)
{
	char line[64];
	pthread_t thread;

	setvbuf(stdout, NULL, _IONBF, 0);
	setvbuf(stdin, NULL, _IONBF, 0);
	pthread_barrier_init(&barrier, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++)
		pthread_create(&thread, NULL, work, NULL);
	make_holes();
	pthread_barrier_wait(&barrier);
	while (fgets(line, sizeof(line), stdin)) {
		if (!strcmp(line, "trim\n"))
			malloc_trim(0);
		if (!strcmp(line, "churn\n"))
			pthread_barrier_wait(&barrier);
		struct mallinfo2 info = mallinfo2();

		printf("%zu %zu\n", (size_t)info.fordblks, (size_t)info.ordblks);
	}
	return 0;
}
