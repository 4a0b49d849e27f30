/* Which signals we catch, and how we stop when asked to. */
#include "cli/signals.h"

#include <sys/signalfd.h>

/*
 * The supervisor forwards signals as this one. A real-time signal is queued, so it never merges
 * with a signal that the watch received directly.
 */
#define FORWARDING_SIGNAL SIGRTMIN

static const int suspending[] = {SIGTSTP, SIGTTIN, SIGTTOU};
static const int for_the_command[] = {SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};

/* A signal that was ignored when we started, as under nohup, stays ignored. */
static void add_unless_ignored(sigset_t *set, const int *numbers, size_t count)
{
	struct sigaction given;

	for (size_t i = 0; i < count; i++)
		if (!sigaction(numbers[i], NULL, &given) && given.sa_handler != SIG_IGN)
			sigaddset(set, numbers[i]);
}

sigset_t signals_caught(bool has_command)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	add_unless_ignored(&set, suspending, G_N_ELEMENTS(suspending));
	if (has_command)
		add_unless_ignored(&set, for_the_command, G_N_ELEMENTS(for_the_command));
	return set;
}

int signals_catch(bool has_command)
{
	sigset_t set = signals_caught(has_command);

	if (has_command)
		sigaddset(&set, FORWARDING_SIGNAL);
	sigprocmask(SIG_BLOCK, &set, NULL);
	return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

bool signals_suspends(int number)
{
	for (size_t i = 0; i < G_N_ELEMENTS(suspending); i++)
		if (number == suspending[i])
			return true;
	return false;
}

void signals_forward(pid_t pid, int number)
{
	sigqueue(pid, FORWARDING_SIGNAL, (union sigval){.sival_int = number});
}

bool signals_take(int fd, struct caught_signal *out)
{
	struct signalfd_siginfo info;

	if (read(fd, &info, sizeof(info)) != sizeof(info))
		return false;
	bool is_forwarded = (int)info.ssi_signo == FORWARDING_SIGNAL;

	*out = (struct caught_signal){.number = is_forwarded ? info.ssi_int : (int)info.ssi_signo,
				      .from_terminal = info.ssi_code == SI_KERNEL,
				      .suspends = signals_suspends((int)info.ssi_signo),
				      .is_forwarded = is_forwarded};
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

void signals_stop_now(int number)
{
	signals_prepare_stop(number);
	signals_stop(number);
}

void signals_allow_stop(bool allowed)
{
	sigset_t set;

	sigemptyset(&set);
	add_unless_ignored(&set, suspending, G_N_ELEMENTS(suspending));
	pthread_sigmask(allowed ? SIG_UNBLOCK : SIG_BLOCK, &set, NULL);
}
