/* Threads repeat one computation through the heap, and abort if its result ever differs. */
#include <pthread.h>
#include <stdatomic.h>

#include "steps.h"

enum {
	THREADS = 4,
	SLOTS = 64,
	TURNS = 2000
};

static unsigned long expected;
static atomic_long rounds;

static unsigned long compute(void)
{
	unsigned long *slots[SLOTS] = {0}, sum = 1;

	for (int i = 0; i < TURNS; i++) {
		unsigned long **slot = &slots[(sum >> 33) % SLOTS];
		size_t size = sizeof(sum) + (sum >> 40) % (i % 100 ? 2000 : 400000);

		if (*slot && i % 3) {
			*slot = realloc(*slot, size);
		} else {
			free(*slot);
			*slot = calloc(1, size);
		}
		**slot += sum;
		sum = sum * 6364136223846793005 + **slot * 2 + 1;
	}
	for (int i = 0; i < SLOTS; i++)
		free(slots[i]);
	return sum;
}

static void *work(void *unused)
{
	for (;; rounds++)
		require(compute() == expected);
}

/* Answers once more rounds have been checked. */
static long step(const char *line)
{
	for (long enough = rounds + THREADS; rounds < enough;)
		usleep(1000);
	return (long)expected;
}

int main(void)
{
	pthread_t thread;

	expected = compute();
	for (int i = 0; i < THREADS; i++)
		require(!pthread_create(&thread, NULL, work, NULL));
	return serve(step);
}
