/* Loads and unloads a library again and again, and prints what depends on how it was started. */
#include <dlfcn.h>
#include <signal.h>

#include "steps.h"

static volatile sig_atomic_t continuations;

static void count_continuation(int number)
{
	continuations++;
}

/* Arguments: the library, how often to load it, and the user to become, if any. */
int main(int argc, char **argv)
{
	unsigned long sum = 0;

	signal(SIGCONT, count_continuation);
	require(argc > 2 && (argc == 3 || !setuid(atoi(argv[3]))));
	printf("ready %d\n", getpid());
	fflush(stdout);
	for (int i = atoi(argv[2]); i > 0; i--) {
		void *library = dlopen(argv[1], RTLD_NOW);

		require(library != NULL);
		sum = sum * 31 + i + !dlclose(library);
	}
	printf("sum %lu, continued %d times\n", sum, (int)continuations);
	return 0;
}
