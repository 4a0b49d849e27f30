/* Writes definitions of uprobes to tracefs, and removes those whose owner has ended. */
#include "probe/uprobe_events.h"

#include <fcntl.h>
#include <linux/mount.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/log.h"

#define TRACEFS "/sys/kernel/tracing"
#define DEFINITIONS "uprobe_events"
/* An event is named memleak_gpu_OWNER/probes_NUMBER. */
#define OWNER_PREFIX "memleak_gpu_"
#define EVENT_NAME OWNER_PREFIX "%u/probes_%u"
/* A process that was killed may lose its lock before its perf events are closed. */
#define REMOVAL_ATTEMPTS 600
#define REMOVAL_PAUSE_US 100000

/*
 * Each running copy of the tool has a random `owner` number, and locks the byte at that offset of
 * `uprobe_events`. Unlike a pid, the lock means the same in every container.
 */
struct uprobe_events {
	int tracefs_fd, definitions_fd;
	u32 owner;
	pid_t cleaner;
};

static int open_tracefs(void)
{
	if (!access(TRACEFS "/" DEFINITIONS, W_OK))
		return open(TRACEFS, O_PATH | O_CLOEXEC);
	/*
	 * Create a detached mount, which has no path and disappears when its descriptor is closed.
	 */
	auto_fd int context_fd = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);

	if (context_fd < 0 || syscall(SYS_fsconfig, context_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		return -1;
	return (int)syscall(SYS_fsmount, context_fd, FSMOUNT_CLOEXEC, 0);
}

/* Never with O_TRUNC, which removes the definitions of every tool. */
static int open_definitions(int tracefs_fd)
{
	return openat(tracefs_fd, DEFINITIONS, O_RDWR | O_CLOEXEC);
}

static struct flock lock_of(u32 owner)
{
	return (struct flock){.l_type = F_WRLCK, .l_start = owner, .l_len = 1};
}

static G_GNUC_PRINTF(2, 3) int write_command(int definitions_fd, const char *format, ...)
{
	char line[256];
	va_list args;

	va_start(args, format);
	int length = g_vsnprintf(line, sizeof(line), format, args);

	va_end(args);
	return write(definitions_fd, line, length) < 0 ? -errno : 0;
}

static bool has_ended(int definitions_fd, u32 owner)
{
	struct flock lock = lock_of(owner);

	return !fcntl(definitions_fd, F_OFD_GETLK, &lock) && lock.l_type == F_UNLCK;
}

/* Reads the start of a line such as "p:memleak_gpu_12/probes_3 /proc/self/fd/9:0x1040". */
static bool parse_name(const char *line, u32 *owner, u32 *number)
{
	char *end;

	if (!g_str_has_prefix(line + 1, ":" OWNER_PREFIX))
		return false;
	*owner = strtoul(line + 1 + strlen(":" OWNER_PREFIX), &end, 10);
	if (!g_str_has_prefix(end, "/probes_"))
		return false;
	*number = strtoul(end + strlen("/probes_"), NULL, 10);
	return true;
}

/*
 * Removes the definitions of owners that have exited, and returns true if it found none. The list
 * shifts during removal, so only such a pass proves that none is left.
 */
static bool remove_abandoned(int definitions_fd)
{
	FILE *list = fdopen(fcntl(definitions_fd, F_DUPFD_CLOEXEC, 0), "r");
	char line[256];
	u32 owner, number;
	bool is_clean = true;

	if (!list)
		return false;
	lseek(definitions_fd, 0, SEEK_SET);
	while (fgets(line, sizeof(line), list)) {
		if (!parse_name(line, &owner, &number) || !has_ended(definitions_fd, owner))
			continue;
		write_command(definitions_fd, "-:" EVENT_NAME "\n", owner, number);
		is_clean = false;
	}
	fclose(list);
	return is_clean;
}

/*
 * The cleaner process waits for this tool to die, then removes its definitions. It keeps none of
 * our descriptors, and signals to our process group do not reach it.
 */
static G_GNUC_NORETURN void run_cleaner(int definitions_fd, u32 owner)
{
	struct flock lock = lock_of(owner);
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	setsid();
	if (dup2(definitions_fd, 0) < 0 || syscall(SYS_close_range, 1, ~0U, 0) ||
	    fcntl(0, F_OFD_SETLKW, &lock))
		_exit(1);
	for (int attempt = 0; attempt < REMOVAL_ATTEMPTS && !remove_abandoned(0); attempt++)
		usleep(REMOVAL_PAUSE_US);
	_exit(0);
}

static bool start_cleaner(struct uprobe_events *events)
{
	/*
	 * A lock belongs to an open file description, so the cleaner needs its own to wait for the
	 * lock.
	 */
	auto_fd int fd = open_definitions(events->tracefs_fd);

	if (fd < 0)
		return false;
	for (int attempt = 0; attempt < 3 && !remove_abandoned(fd); attempt++)
		;
	events->cleaner = fork();
	if (!events->cleaner)
		run_cleaner(fd, events->owner);
	return events->cleaner > 0;
}

struct uprobe_events *uprobe_events_open(void)
{
	struct uprobe_events *events = g_new0(struct uprobe_events, 1);

	events->owner = g_random_int();
	events->tracefs_fd = open_tracefs();
	events->definitions_fd = events->tracefs_fd < 0 ? -1 : open_definitions(events->tracefs_fd);
	struct flock lock = lock_of(events->owner);

	if (events->definitions_fd >= 0 && !fcntl(events->definitions_fd, F_OFD_SETLK, &lock) &&
	    start_cleaner(events))
		return events;
	log_debug("cannot define probes in tracefs: %s", g_strerror(errno));
	uprobe_events_close(events);
	return NULL;
}

void uprobe_events_close(struct uprobe_events *events)
{
	if (!events)
		return;
	if (events->cleaner > 0) {
		kill(events->cleaner, SIGKILL);
		waitpid(events->cleaner, NULL, 0);
	}
	close_fd(&events->definitions_fd);
	close_fd(&events->tracefs_fd);
	g_free(events);
}

static int read_id(const struct uprobe_events *events, u32 number)
{
	g_autofree char *path = g_strdup_printf("events/" EVENT_NAME "/id", events->owner, number);
	auto_fd int fd = openat(events->tracefs_fd, path, O_RDONLY | O_CLOEXEC);
	char text[16] = "";

	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		return -errno;
	return (int)strtol(text, NULL, 10);
}

int uprobe_events_define(const struct uprobe_events *events, u32 number, int file_fd,
			 bool at_return, const u64 *offsets, u32 count)
{
	/*
	 * A definition keeps the mount of its path busy. Using a copy of the mount leaves the
	 * original free to be unmounted. The kernel copies only mounts of our own namespace.
	 */
	auto_fd int copy_fd = (int)syscall(SYS_open_tree, file_fd, "",
					   AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	int result = 0;

	for (u32 i = 0; i < count && !result; i++)
		result = write_command(
			events->definitions_fd, "%c:" EVENT_NAME " /proc/self/fd/%d:%#llx\n",
			at_return ? 'r' : 'p', events->owner, number,
			copy_fd < 0 ? file_fd : copy_fd, (unsigned long long)offsets[i]);
	if (!result)
		result = read_id(events, number);
	if (result < 0)
		uprobe_events_remove(events, number);
	return result;
}

void uprobe_events_remove(const struct uprobe_events *events, u32 number)
{
	write_command(events->definitions_fd, "-:" EVENT_NAME "\n", events->owner, number);
}
