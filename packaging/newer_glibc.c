/*
 * For the portable program. It and the libraries that are linked into it call these functions,
 * which glibc 2.28 does not have yet. Each is only a system call.
 */
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

int close_range(unsigned int first, unsigned int last, int flags)
{
	return (int)syscall(SYS_close_range, first, last, flags);
}

pid_t gettid(void)
{
	return (pid_t)syscall(SYS_gettid);
}

int tgkill(pid_t process, pid_t thread, int signal_number)
{
	return (int)syscall(SYS_tgkill, process, thread, signal_number);
}
