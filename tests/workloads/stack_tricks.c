/*
 * What return probes are known to break. Each step ends by leaking, to show that counting goes on.
 * Signals interrupt only a call that fails before it takes a lock, so handlers may allocate.
 */
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>

#include "steps.h"

#ifdef DISGUISED
#define sigaltstack(...) syscall(SYS_sigaltstack, __VA_ARGS__)
#define setitimer(...) syscall(SYS_setitimer, __VA_ARGS__)
#endif

enum {
	SIGNALS = 500,
	SWITCHES = 500,
	STACK_BYTES = 256 * 1024,
	BLOCKS = 100
};
enum {
	SYS_URETPROBE = 335,
	SYS_UPROBE = 336
};

static volatile sig_atomic_t signals;
static sigjmp_buf escape;
static ucontext_t contexts[2];

static void allocate_in_handler(int number)
{
	free(keep(calloc(1, 48)));
	signals++;
}

static void jump_from_handler(int number)
{
	signals++;
	siglongjmp(escape, 1);
}

static void switch_from_handler(int number)
{
	signals++;
	swapcontext(&contexts[0], &contexts[1]);
}

static void interrupt_allocations(void (*handler)(int), int flags)
{
	void *block;

	/* A handler must not meet an allocator that is only half set up. */
	free(keep(malloc(1)));
	signals = 0;
	sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
	if (!sigsetjmp(escape, 1))
		setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
	while (signals < SIGNALS)
		require(posix_memalign(&block, 3, 8));
	signal(SIGALRM, SIG_IGN);
	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void coroutine(void)
{
	for (;;) {
		void *block = keep(calloc(1, 48));

		swapcontext(&contexts[1], &contexts[0]);
		free(block);
	}
}

static void start_coroutine(char *stack)
{
	getcontext(&contexts[1]);
	sigaddset(&contexts[1].uc_sigmask, SIGALRM);
	contexts[1].uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
	makecontext(&contexts[1], coroutine, 0);
}

static void switch_contexts(void)
{
	for (int i = 0; i < SWITCHES; i++) {
		void *block = keep(malloc(32));

		swapcontext(&contexts[0], &contexts[1]);
		free(block);
	}
}

/* As a container's list of allowed calls does, when it is older than the kernel. */
static void forbid_probe_calls(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_URETPROBE, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_UPROBE, 1, 0),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
	};
	struct sock_fprog filter = {sizeof(steps) / sizeof(steps[0]), steps};

	require(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	require(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

static long step(const char *line)
{
	/* The kernel takes a call on a higher stack as proof that those on a lower one have ended.
	 */
	static char low_stack[STACK_BYTES];
	char high_stack[STACK_BYTES];
	char *stack = strstr(line, "high") ? high_stack : low_stack;

	if (strstr(line, "fork")) {
		if (!fork())
			_exit(pause());
		return 0;
	}
	require(!sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK_BYTES}, NULL));
	if (strstr(line, "context"))
		start_coroutine(stack);
	if (strstr(line, "seccomp"))
		forbid_probe_calls();
	else if (strstr(line, "longjmp"))
		interrupt_allocations(jump_from_handler, 0);
	else if (strstr(line, "preempt"))
		interrupt_allocations(switch_from_handler, 0);
	else if (strstr(line, "context"))
		switch_contexts();
	else if (strstr(line, "signal"))
		interrupt_allocations(allocate_in_handler, strstr(line, "stack") ? SA_ONSTACK : 0);
	for (int i = 0; i < BLOCKS; i++)
		keep(calloc(10, 100)); /* LEAKS */
	return BLOCKS;
}

int main(void)
{
	return serve(step);
}
