/* The worst case for probes: tens of millions of malloc/free pairs a second, with a leak of
 * 8 MB/s hidden among them. Prints nanoseconds per pair ten times a second. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
	SLOTS = 256,
	BATCH = 200,
	RECORD = 8000,
	MAX_RECORDS = 130000
};
void *last_record;

static double now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec / 1e9;
}

__attribute__((noinline)) static void remember(void)
{
	void **record = memset(malloc(RECORD), 1, RECORD); /* CULPRIT */
	*record = last_record;
	last_record = record;
}

int main(void)
{
	static void *slots[SLOTS];
	unsigned state = 1;
	long records = 0;

	printf("ready %d\n", getpid());
	fflush(stdout);
	for (double began = now();;) {
		double start = now(), t;
		long pairs = 0;
		for (; (t = now()) - start < 0.1; pairs += BATCH) {
			for (int i = 0; i < BATCH; i++) {
				state = state * 1103515245 + 12345;
				void **slot = &slots[state >> 16 & (SLOTS - 1)];
				free(*slot);
				*slot = malloc(16 + (state >> 8 & 1023));
			}
			for (; records < MAX_RECORDS && records < (t - began) * 1000; records++)
				remember();
		}
		printf("ns %.2f\n", (t - start) * 1e9 / pairs);
		fflush(stdout);
	}
}
