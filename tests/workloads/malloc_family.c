/* Every way to get and lose a block, from several threads. KEEPS gives a line's bytes a round. */
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>

#include "steps.h"

enum {
	THREADS = 4,
	ROUNDS = 50
};

static volatile size_t too_much = SIZE_MAX / 4;
static const char *volatile text = "fifteen letters";
static void *handed_over[THREADS][ROUNDS];
static pthread_barrier_t all_allocated;

static void allocate(void)
{
	void *block = NULL;

	keep(malloc(100));                        /* KEEPS 100 */
	keep(malloc(300000));                     /* KEEPS 300000 */
	keep(calloc(7, 30));                      /* KEEPS 210 */
	keep(realloc(keep(NULL), 33));            /* KEEPS 33 */
	keep(aligned_alloc(256, 512));            /* KEEPS 512 */
	keep(memalign(128, 70));                  /* KEEPS 70 */
	keep(valloc(5000));                       /* KEEPS 5000 */
	keep(strdup(text));                       /* KEEPS 16 */
	require(!posix_memalign(&block, 64, 90)); /* KEEPS 90 */
	keep(block);
}

static void reallocate(void)
{
	void *block = keep(malloc(10));

	block = keep(realloc(block, 200000));
	keep(realloc(block, 2000)); /* KEEPS 2000 */
	block = keep(malloc(64));
	keep(realloc(block, 60)); /* KEEPS 60 */
	block = keep(calloc(1, 8));
	keep(reallocarray(block, 9, 100)); /* KEEPS 900 */
	block = keep(malloc(11));
	free(keep(realloc(block, 0)));
}

static void fail(void)
{
	void *block = keep(malloc(77)); /* KEEPS 77 */
	void *untouched = block;

	require(!keep(realloc(keep(block), too_much)));
	require(!keep(reallocarray(keep(block), too_much, 16)));
	require(!keep(malloc(too_much)));
	require(!keep(calloc(too_much, 16)));
	require(posix_memalign(&untouched, 3, 100));
	free(keep(NULL));
}

static void *work(void *argument)
{
	intptr_t self = (intptr_t)argument;

	for (int i = 0; i < ROUNDS; i++) {
		allocate();
		reallocate();
		fail();
		handed_over[self][i] = keep(malloc(500));
	}
	pthread_barrier_wait(&all_allocated);
	for (int i = 0; i < ROUNDS; i++)
		free(handed_over[(self + 1) % THREADS][i]);
	return NULL;
}

static long step(const char *line)
{
	pthread_t threads[THREADS];

	pthread_barrier_init(&all_allocated, NULL, THREADS);
	for (intptr_t i = 0; i < THREADS; i++)
		require(!pthread_create(&threads[i], NULL, work, (void *)i)); /* RUNTIME */
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return THREADS * ROUNDS;
}

int main(void)
{
	return serve(step);
}
