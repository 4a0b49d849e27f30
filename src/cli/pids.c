/* Parses lists of pids, and detects a pid that was mistakenly given as the interval. */
#include "cli/pids.h"

#include "base/log.h"
#include "cli/values.h"
#include "target/proc.h"

/*
 * A number up to this is always accepted as an interval: a mistake would soon be noticed, and such
 * low pids are common in a container.
 */
#define SHORT_INTERVAL_S 60
#define HOUR_S 3600
#define DAY_S 86400
#define ADVICE                                                                                     \
	"for several processes write -p %d,%s or -p $(pgrep -d, NAME), and for an interval %ss"

static void add(struct target_options *target, pid_t pid)
{
	for (u32 i = 0; target_pid_at(target, i); i++)
		if (target_pid_at(target, i) == pid)
			return;
	if (!target->pid) {
		target->pid = pid;
		return;
	}
	target->more_pids = target->more_pids ?: array_new(pid_t);
	g_array_append_val(target->more_pids, pid);
}

bool pids_add(struct target_options *target, const char *list)
{
	g_auto(GStrv) words = g_strsplit_set(list, ", \t\r\n", -1);
	u64 pid = 0;

	for (char **word = words; *word; word++) {
		if (!**word)
			continue;
		if (!parse_count(*word, INT32_MAX, &pid) || !pid)
			return false;
		add(target, (pid_t)pid);
	}
	return pid;
}

static bool is_user_process(pid_t pid, struct proc_status *status)
{
	struct proc_identity identity;

	return pid != getpid() && !proc_read_status(pid, status) && status->tgid == pid &&
	       !proc_read_identity(pid, &identity) && !identity.kernel_thread;
}

/* Whether a person might well choose this many seconds as a report interval. */
static bool is_usual_interval(u64 seconds)
{
	return seconds <= SHORT_INTERVAL_S ||
	       (seconds <= DAY_S && (seconds % 30 == 0 || seconds % 100 == 0));
}

int pids_check_interval(const struct target_options *target, const char *word)
{
	struct proc_status first, other;
	u64 number;

	if (!parse_count(word, INT32_MAX, &number) || (pid_t)number == target->pid)
		return 0;

	bool exists = is_user_process((pid_t)number, &other);
	bool is_namesake = exists && is_user_process(target->pid, &first) &&
			   g_str_equal(first.comm, other.comm);

	if ((is_namesake && number > SHORT_INTERVAL_S) || (exists && !is_usual_interval(number)))
		return log_error(-EINVAL,
				 "%s is the pid of %s, but was given as the interval; " ADVICE,
				 word, other.comm, target->pid, word, word);
	if (is_namesake || (exists && number > SHORT_INTERVAL_S) ||
	    (number > HOUR_S && !is_usual_interval(number)))
		log_warning("%s is taken as the seconds between reports, not as a pid; " ADVICE,
			    word, target->pid, word, word);
	return 0;
}
