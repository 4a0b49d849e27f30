/* Does what each line names. After `fork` the child answers, until `exit`. Also a plugin. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "steps.h"

#define FRAME __attribute__((noipa))

enum {
	BLOCKS = 100,
	DEPTH = 150,
	PATHS = 50000,
	PATH_BITS = 16,
	HELD = 1000
};

static void *held[HELD];

FRAME long leak(void)
{
	for (int i = 0; i < BLOCKS; i++)
		keep(malloc(1000)); /* LEAKS */
	return 0;
}

static long leak_sizes(void)
{
	for (int i = 0; i < 3000; i++)
		keep(malloc((size_t[]){10, 100, 1000}[i % 3])); /* SIZES */
	return 0;
}

static FRAME void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else
		leak();
	keep(NULL);
}

static long leak_deep(void)
{
	descend(DEPTH);
	return 0;
}

/* Each bit of `path` picks one of two calls, so each path has a stack of its own. */
static FRAME void branch(unsigned path, int bits)
{
	if (!bits) {
		keep(malloc(24)); /* PATHS */
	} else if (path & 1) {
		branch(path >> 1, bits - 1);
		__asm__ volatile("nop");
	} else {
		branch(path >> 1, bits - 1);
		keep(NULL);
	}
}

static long leak_paths(void)
{
	for (unsigned path = 0; path < PATHS; path++)
		branch(path, PATH_BITS);
	return PATHS;
}

/* Alignment with a variable size makes gcc find this frame through a saved pointer. */
static FRAME void realigned(int size)
{
	_Alignas(64) char aligned[64];
	char variable[size];

	keep(aligned);
	keep(variable);
	leak();
	keep(NULL);
}

static void on_signal(int number)
{
	realigned(number);
	keep(NULL);
}

static long leak_in_handler(void)
{
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
	require(!raise(SIGUSR1)); /* INTERRUPTED */
	return 0;
}

static void *run_thread(void *unused)
{
	leak();
	return keep(unused);
}

static long leak_in_thread(void)
{
	pthread_t thread;

	require(!pthread_create(&thread, NULL, run_thread, NULL));
	return pthread_join(thread, NULL);
}

static long leak_in_plugin(void)
{
	void *plugin = dlopen(getenv("PLUGIN"), RTLD_NOW);

	require(plugin != NULL);
	return ((long (*)(void))dlsym(plugin, "leak"))() + 1;
}

static long load_plugin(void)
{
	return dlopen(getenv("PLUGIN"), RTLD_NOW) != NULL;
}

static long hold(void)
{
	for (int i = 0; i < HELD; i++)
		held[i] = keep(malloc(50000)); /* HOLDS */
	return HELD;
}

static long release(void)
{
	for (int i = 0; i < HELD; i++)
		free(held[i]);
	return 0;
}

static long churn(void)
{
	for (int i = 0; i < 500000; i++)
		free(keep(malloc(64))); /* CHURNS */
	return 0;
}

static long fork_child(void)
{
	pid_t child = fork();

	if (child)
		require(waitpid(child, NULL, 0) == child);
	return getpid();
}

static long step(const char *line);

static void *serve_in_thread(void *unused)
{
	exit(serve(step));
}

/* Another thread says `ready`, and answers from then on. */
static long end_this_thread(void)
{
	pthread_t thread;

	require(!pthread_create(&thread, NULL, serve_in_thread, NULL));
	pthread_exit(NULL);
}

static long exec_self(void)
{
	return execl("/proc/self/exe", "on_demand", NULL);
}

static long exit_now(void)
{
	exit(0);
}

static const struct {
	const char *name;
	long (*run)(void);
} commands[] = {
	{"leak", leak},
	{"sizes", leak_sizes},
	{"deep", leak_deep},
	{"paths", leak_paths},
	{"signal", leak_in_handler},
	{"thread", leak_in_thread},
	{"load", load_plugin},
	{"plugin", leak_in_plugin},
	{"hold", hold},
	{"release", release},
	{"churn", churn},
	{"fork", fork_child},
	{"hand over", end_this_thread},
	{"exec", exec_self},
	{"exit", exit_now},
};

static long step(const char *line)
{
	for (size_t i = 0; i < sizeof(commands) / sizeof(commands[0]); i++)
		if (strcmp(line, commands[i].name) == 0)
			return commands[i].run();
	abort();
}

/* Arguments are commands too, and then there is no input. */
int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		step(argv[i]);
	int status = argc > 1 ? 0 : serve(step);

	keep(NULL);
	return status;
}
