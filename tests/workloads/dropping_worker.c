/* Forks a worker for each line of input. At SIGUSR1 it gives up what the line names, and leaks. */
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NOBODY 65534
#define BLOCK_BYTES (8 << 20)

static void *volatile kept;

static int give_up(const char *what)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

	if (strcmp(what, "user") == 0)
		return setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY);
	if (strcmp(what, "effective user") == 0)
		return seteuid(NOBODY);
	if (strcmp(what, "capabilities") == 0)
		return (int)syscall(SYS_capset, &header, none);
	return 0;
}

static void work(const char *what)
{
	sigset_t wanted;

	sigemptyset(&wanted);
	sigaddset(&wanted, SIGUSR1);
	sigprocmask(SIG_BLOCK, &wanted, NULL);
	dprintf(STDOUT_FILENO, "done %d\n", getpid());
	if (sigwaitinfo(&wanted, NULL) < 0 || give_up(what))
		_exit(1);
	kept = memset(malloc(BLOCK_BYTES), 1, BLOCK_BYTES); /* LEAKS */
	dprintf(STDOUT_FILENO, "leaked\n");
	pause();
}

int main(void)
{
	char line[64];

	signal(SIGCHLD, SIG_IGN);
	dprintf(STDOUT_FILENO, "ready\n");
	while (fgets(line, sizeof(line), stdin)) {
		line[strcspn(line, "\n")] = 0;
		if (!fork())
			work(line);
	}
	return 0;
}
