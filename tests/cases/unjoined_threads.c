/* Each tone is played by a new thread, which ends but is never joined or detached, so its stack
 * stays mapped, and resident as deep as it was used. Build: gcc -O2 -g -pthread */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum {
	SAMPLES = 100000,
	MAX_THREADS = 2000
};

static void *play_tone(void *unused)
{
	volatile short samples[SAMPLES];

	for (int i = 0; i < SAMPLES; i++)
		samples[i] = (short)i; /* FAULTS */
	return samples[0] ? NULL : unused;
}

int main(void)
{
	printf("ready %d\n", getpid());
	fflush(stdout);
	for (int started = 0;; usleep(100000)) {
		pthread_t thread;

		if (started < MAX_THREADS)
			started += !pthread_create(&thread, NULL, play_tone, NULL); /* CULPRIT */
	}
}
