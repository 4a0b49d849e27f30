/*
 * Copies a file that root may not read, in a forked helper process. The helper makes only system
 * calls, since it is forked from a process with threads.
 */
#include "target/read_as_job_user.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/securebits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/memory_quota.h"

#define PATIENCE_MS 20000
#define MAX_WHOLE_BYTES (128 * MIB)
#define MAX_COPY_BYTES (256 * MIB)
#define LARGE_SECTION_BYTES (8 * MIB)
#define STAT_BLOCK_BYTES 512

/* The helper's descriptors. It closes all others, so that it cannot keep a probe attached. */
enum {
	REAL_FD,
	COPY_FD,
	NAMESPACE_FD,
	KEPT_FD_COUNT,
};

enum outcome {
	COPIED_WHOLE,
	COPIED_PART,
	NOT_COPIED,
};

static bool keep_only(const int fds[KEPT_FD_COUNT])
{
	int moved[KEPT_FD_COUNT];

	for (int i = 0; i < KEPT_FD_COUNT; i++)
		moved[i] = fcntl(fds[i], F_DUPFD, KEPT_FD_COUNT);
	for (int i = 0; i < KEPT_FD_COUNT; i++)
		if (dup2(moved[i], i) < 0)
			return false;
	return !syscall(SYS_close_range, KEPT_FD_COUNT, ~0U, 0);
}

/*
 * Takes the job's ids and user namespace. The helper has a copy of our memory, so that user must
 * never be able to trace it or read its memory.
 */
static bool become(const struct proc_status *job)
{
	if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) || syscall(SYS_setgroups, 0, NULL) ||
	    syscall(SYS_setresgid, job->gid, job->gid, job->gid) ||
	    syscall(SYS_setresuid, job->uid, job->uid, job->uid) || prctl(PR_SET_DUMPABLE, 0))
		return false;
	/* setns() fails with EINVAL if we are already in that namespace. */
	return (!setns(NAMESPACE_FD, CLONE_NEWUSER) || errno == EINVAL) &&
	       !prctl(PR_SET_DUMPABLE, 0) && !prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static bool copy_range(int fd, u64 start, u64 end, u64 *left_bytes)
{
	u8 buffer[64 * KIB];

	if (end - start > *left_bytes)
		return false;
	*left_bytes -= end - start;
	for (ssize_t got; start < end; start += got) {
		got = pread(fd, buffer, MIN(sizeof(buffer), end - start), (off_t)start);
		if (got <= 0 || pwrite(COPY_FD, buffer, got, (off_t)start) != got)
			return false;
	}
	return true;
}

static bool read_section(int fd, const Elf64_Ehdr *header, u32 index, Elf64_Shdr *out)
{
	return pread(fd, out, sizeof(*out), (off_t)(header->e_shoff + index * sizeof(*out))) ==
	       sizeof(*out);
}

/* Whether a section is large and not needed for unwinding: code, constants or debug information. */
static bool can_be_left_out(int fd, const Elf64_Shdr *names, const Elf64_Shdr *section)
{
	char name[sizeof(".eh_frame") - 1];

	return section->sh_type == SHT_PROGBITS && section->sh_size >= LARGE_SECTION_BYTES &&
	       pread(fd, name, sizeof(name), (off_t)(names->sh_offset + section->sh_name)) ==
		       sizeof(name) &&
	       memcmp(name, ".eh_frame", sizeof(name)) != 0;
}

static enum outcome copy_file(int fd, u64 size_bytes, u64 most_bytes)
{
	u64 at = 0, left_bytes = most_bytes;
	Elf64_Shdr names, section;
	Elf64_Ehdr header;

	if (ftruncate(COPY_FD, (off_t)size_bytes) ||
	    pread(fd, &header, sizeof(header), 0) != sizeof(header))
		return NOT_COPIED;
	bool is_large = size_bytes > MIN(MAX_WHOLE_BYTES, most_bytes) &&
			read_section(fd, &header, header.e_shstrndx, &names);

	for (u32 i = 0; is_large && i < header.e_shnum && read_section(fd, &header, i, &section);
	     i++) {
		if (section.sh_offset < at || section.sh_offset > size_bytes ||
		    !can_be_left_out(fd, &names, &section))
			continue;
		if (!copy_range(fd, at, section.sh_offset, &left_bytes))
			return NOT_COPIED;
		at = section.sh_offset + MIN(section.sh_size, size_bytes - section.sh_offset);
	}
	if (!copy_range(fd, at, size_bytes, &left_bytes))
		return NOT_COPIED;
	return at ? COPIED_PART : COPIED_WHOLE;
}

static enum outcome run_helper(const int fds[KEPT_FD_COUNT], const struct proc_status *job,
			       u64 most_bytes)
{
	struct stat status;

	if (!keep_only(fds) || !become(job) || fstat(REAL_FD, &status) || !S_ISREG(status.st_mode))
		return NOT_COPIED;
	int fd = open("/proc/self/fd/0", O_RDONLY | O_NONBLOCK);

	return fd < 0 ? NOT_COPIED : copy_file(fd, status.st_size, most_bytes);
}

/*
 * Waits for the helper, with a timeout: the job's user may control the file's FUSE or NFS server,
 * which may never answer.
 */
static enum outcome await_helper(pid_t helper)
{
	auto_fd int fd = (int)syscall(SYS_pidfd_open, helper, 0);
	int status;

	if (fd < 0 ||
	    TEMP_FAILURE_RETRY(poll(&(struct pollfd){fd, POLLIN, 0}, 1, PATIENCE_MS)) < 1) {
		kill(helper, SIGKILL);
		poll(&(struct pollfd){fd, POLLIN, 0}, 1, PATIENCE_MS / 100);
	}
	return waitpid(helper, &status, WNOHANG) == helper && WIFEXITED(status)
		       ? MIN(WEXITSTATUS(status), NOT_COPIED)
		       : NOT_COPIED;
}

int guarded_file_copy(pid_t pid, const struct proc_mapping *mapping, struct guarded_copy *out)
{
	pid_t thread = proc_live_thread(pid);
	g_autofree char *file = g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, thread,
						mapping->start, mapping->end);
	g_autofree char *namespace = g_strdup_printf("/proc/%d/ns/user", thread);
	auto_fd int real_fd = open(file, O_PATH | O_CLOEXEC);
	auto_fd int copy_fd = memfd_create("guarded file", MFD_CLOEXEC);
	auto_fd int namespace_fd = open(namespace, O_RDONLY | O_CLOEXEC);
	struct proc_status job;
	struct stat status;

	if (real_fd < 0 || copy_fd < 0 || namespace_fd < 0 || proc_read_status(thread, &job))
		return -EACCES;
	s64 spare_bytes = quota_spare_bytes();
	pid_t helper = fork();

	if (!helper)
		_exit(run_helper((int[]){real_fd, copy_fd, namespace_fd}, &job,
				 CLAMP(spare_bytes, 0, (s64)MAX_COPY_BYTES)));
	enum outcome outcome = helper < 0 ? NOT_COPIED : await_helper(helper);

	if (outcome == NOT_COPIED || fstat(copy_fd, &status))
		return -EACCES;
	*out = (struct guarded_copy){g_steal_fd(&copy_fd), g_steal_fd(&real_fd),
				     status.st_blocks * STAT_BLOCK_BYTES, outcome == COPIED_WHOLE};
	return 0;
}

int guarded_file_open(pid_t pid, const struct proc_mapping *mapping)
{
	int fd = proc_open_mapping(pid, mapping);
	struct guarded_copy copy;

	if (fd != -EACCES || guarded_file_copy(pid, mapping, &copy))
		return fd;
	close(copy.real_fd);
	return copy.fd;
}
