/*
 * Tests our access to a process by opening its files in /proc, and explains a refusal from the Yama
 * ptrace setting.
 */
#include "target/access.h"

#include <fcntl.h>

#include "target/proc.h"
#include "target/read_text_file.h"

enum yama_scope {
	YAMA_OFF,
	YAMA_DESCENDANTS,
	YAMA_ADMINISTRATORS,
	YAMA_NOBODY,
};

static bool is_refused(pid_t thread, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", thread, name);
	auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 && (errno == EACCES || errno == EPERM);
}

enum access access_to(pid_t pid)
{
	pid_t thread = proc_live_thread(pid);
	struct proc_identity identity;
	enum access access = is_refused(thread, "pagemap") ? ACCESS_NONE
			     : is_refused(thread, "mem")   ? ACCESS_LAYOUT
							   : ACCESS_MEMORY;

	/*
	 * An exiting process's files belong to root once its memory is released, so ignore a
	 * refusal.
	 */
	return proc_read_identity(thread, &identity) || identity.exiting ? ACCESS_MEMORY : access;
}

char *access_explain(enum access access)
{
	g_autofree char *text = textfile_read("/proc/sys/kernel/yama/ptrace_scope", NULL);
	s64 scope = textfile_number(text, YAMA_OFF);

	if (access == ACCESS_NONE)
		return g_strdup("it belongs to another user, or is not dumpable; run with sudo, "
				"or in a container add CAP_SYS_PTRACE");
	if (scope == YAMA_OFF)
		return g_strdup("a security module or a sandbox forbids it; run with sudo, or in a "
				"container add CAP_SYS_PTRACE");
	return g_strdup_printf("kernel.yama.ptrace_scope is %" PRId64 "; %s", scope,
			       scope == YAMA_DESCENDANTS
				       ? "start the job with `memleak-gpu -- COMMAND`, run with "
					 "sudo, or set it to 0"
			       : scope == YAMA_ADMINISTRATORS
				       ? "run with sudo, or set it to 0"
				       : "it can be lowered only by rebooting with another value");
}
