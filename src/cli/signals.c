/* Which signals we catch, and how we stop when asked to. */
#include "cli/signals.h"

#include <signal.h>
#include <sys/signalfd.h>

static const int suspending[] = {SIGTSTP, SIGTTIN, SIGTTOU};
static const int for_the_command[] = {SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};

/* One that our caller ignores, as nohup does, stays ignored. */
static void add_unless_ignored(sigset_t *set, const int *numbers, size_t count)
{
	struct sigaction given;

	for (size_t i = 0; i < count; i++)
		if (!sigaction(numbers[i], NULL, &given) && given.sa_handler != SIG_IGN)
			sigaddset(set, numbers[i]);
}

int signals_catch(bool has_command)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	add_unless_ignored(&set, suspending, G_N_ELEMENTS(suspending));
	if (has_command)
		add_unless_ignored(&set, for_the_command, G_N_ELEMENTS(for_the_command));
	sigprocmask(SIG_BLOCK, &set, NULL);
	return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

bool signals_take(int fd, struct caught_signal *out)
{
	struct signalfd_siginfo info;

	if (read(fd, &info, sizeof(info)) != sizeof(info))
		return false;
	*out = (struct caught_signal){(int)info.ssi_signo, info.ssi_code == SI_KERNEL, false};
	for (size_t i = 0; i < G_N_ELEMENTS(suspending); i++)
		out->suspends |= out->number == suspending[i];
	return true;
}

void signals_prepare_stop(int number)
{
	raise(number);
}

void signals_stop(int number)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	pthread_sigmask(SIG_UNBLOCK, &set, NULL);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
}

void signals_allow_stop(bool allowed)
{
	sigset_t set;

	sigemptyset(&set);
	add_unless_ignored(&set, suspending, G_N_ELEMENTS(suspending));
	pthread_sigmask(allowed ? SIG_UNBLOCK : SIG_BLOCK, &set, NULL);
}
