/* Checks a target, and lists its processes from /proc or from a cgroup. */
#include "target/selector.h"

#include <dirent.h>
#include <sys/stat.h>

#include "base/hash_table.h"
#include "base/log.h"
#include "target/cgroup_find.h"
#include "target/cgroup_label.h"
#include "target/proc.h"
#include "target/read_text_file.h"

struct selector {
	enum target_kind kind;
	bool no_children;
	pid_t self;
	/*
	 * For a process tree. Its processes are remembered, since an orphan loses its parent pid.
	 */
	struct table family;    /* struct known: the start time of each member */
	struct table outsiders; /* struct known: the inode of /proc/PID for each other process */
	/* A cgroup or a container. */
	GPtrArray *hierarchies;
	struct found_cgroup cgroup;
	bool gone;
};

struct known {
	u64 pid;
	u64 mark; /* a start time or an inode, which changes when the pid is reused */
};

struct candidate {
	u64 pid;
	u64 inode;
	struct proc_identity identity;
	bool visited, member;
};

pid_t target_pid_at(const struct target_options *options, u32 index)
{
	const GArray *more = options->more_pids;

	if (!index)
		return options->pid;
	return more && index <= more->len ? g_array_index(more, pid_t, index - 1) : 0;
}

static bool is_known(const struct table *table, u64 pid, u64 mark)
{
	const struct known *known = table_find(table, pid);

	return known && known->mark == mark;
}

static void remember(struct table *table, u64 pid, u64 mark)
{
	((struct known *)table_put(table, pid, NULL))->mark = mark;
}

static bool follows_tree(const struct selector *selector)
{
	return selector->kind == TARGET_PID || selector->kind == TARGET_COMMAND;
}

static int check_proc(void)
{
	g_autofree char *self = g_file_read_link("/proc/self", NULL);

	if (textfile_number(self, 0) == getpid())
		return 0;
	return log_error(-ENOENT, "/proc is missing, or belongs to another pid namespace; mount it "
				  "here with: mount -t proc proc /proc");
}

static int open_tree(struct selector *selector, pid_t pid)
{
	struct proc_identity identity = {0};
	struct proc_status status = {0};
	int error = proc_read_status(pid, &status);

	if (!error)
		error = proc_read_identity(pid, &identity);
	if (error == -ESRCH)
		return log_error(error, "no such process: %d; find the pid with ps or pgrep", pid);
	if (error)
		return log_error(error, "cannot read process %d: %s; run with sudo", pid,
				 g_strerror(-error));
	if (status.tgid == selector->self)
		return log_error(-EINVAL, "%d is memleak-gpu itself; watch it from a second copy",
				 pid);
	if (identity.kernel_thread)
		return log_error(-EINVAL,
				 "%d (%s) is a kernel thread; only user processes can be watched",
				 pid, status.comm);
	if (status.tgid != pid) {
		proc_read_status(status.tgid, &status);
		return log_error(-EINVAL, "%d is a thread of process %d (%s); use -p %d", pid,
				 status.tgid, status.comm, status.tgid);
	}
	if (identity.zombie)
		return log_error(-ESRCH,
				 "process %d (%s) has exited and holds no memory: it is a zombie "
				 "until its parent, %d, reaps it",
				 pid, status.comm, status.parent_pid);
	remember(&selector->family, pid, identity.start_ticks);
	return 0;
}

static int open_trees(struct selector *selector, const struct target_options *options)
{
	int error = open_tree(selector, options->pid);

	for (u32 i = 1; !error && target_pid_at(options, i); i++)
		error = open_tree(selector, target_pid_at(options, i));
	return error;
}

static int open_cgroup(struct selector *selector, const char *name)
{
	selector->hierarchies = hierarchies_read();
	int error = selector->kind == TARGET_CGROUP
			    ? cgroup_find(selector->hierarchies, name, &selector->cgroup)
			    : cgroup_find_container(selector->hierarchies, cgroup_label_host_root(),
						    name, &selector->cgroup);

	if (error)
		return error;
	g_autoptr(GArray) listed = found_cgroup_processes(&selector->cgroup);
	g_autoptr(GArray) members = selector_members(selector);
	guint hidden = 0;

	array_for_each(pid_t, pid, listed)
		hidden += !*pid;
	if (hidden)
		log_warning("cgroup %s has processes outside this pid namespace, which cannot be "
			    "watched; run in the host's pid namespace (--pid=host, hostPID: true)",
			    selector->cgroup.path);
	else if (!members->len)
		log_warning("cgroup %s is empty; waiting for processes to join it",
			    selector->cgroup.path);
	return 0;
}

int selector_open(const struct target_options *options, struct selector **out)
{
	struct selector *selector = g_new(struct selector, 1);
	int error = check_proc();

	*selector = (struct selector){
		.kind = options->kind,
		.no_children = options->no_children,
		.self = getpid(),
		.family = TABLE_OF(struct known),
		.outsiders = TABLE_OF(struct known),
	};
	if (!error && follows_tree(selector))
		error = open_trees(selector, options);
	else if (!error && options->kind != TARGET_ALL)
		error = open_cgroup(selector, options->name ? options->name : "");
	if (error)
		selector_close(selector);
	else
		*out = selector;
	return error;
}

void selector_close(struct selector *selector)
{
	if (!selector)
		return;
	table_clear(&selector->family);
	table_clear(&selector->outsiders);
	found_cgroup_clear(&selector->cgroup);
	if (selector->hierarchies)
		g_ptr_array_unref(selector->hierarchies);
	g_free(selector);
}

static void add_candidate(struct table *candidates, pid_t pid, u64 inode)
{
	struct proc_identity identity;

	if (pid > 0 && !proc_read_identity(pid, &identity))
		*(struct candidate *)table_put(candidates, pid, NULL) =
			(struct candidate){.pid = pid, .inode = inode, .identity = identity};
}

/* A process that was outside the target stays outside, so on a large machine most processes cost no
 * read. */
static void scan_machine(struct selector *selector, struct table *candidates)
{
	struct table outsiders = TABLE_OF(struct known);
	DIR *listing = opendir("/proc");

	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		pid_t pid = textfile_number(entry->d_name, 0);

		if (pid && is_known(&selector->outsiders, pid, entry->d_ino))
			remember(&outsiders, pid, entry->d_ino);
		else
			add_candidate(candidates, pid, entry->d_ino);
	}
	if (listing)
		closedir(listing);
	table_clear(&selector->outsiders);
	selector->outsiders = outsiders;
}

static void gather(struct selector *selector, struct table *candidates)
{
	if (selector->cgroup.folder) {
		g_autoptr(GArray) pids = found_cgroup_processes(&selector->cgroup);

		array_for_each(pid_t, pid, pids)
			add_candidate(candidates, *pid, 0);
	} else if (follows_tree(selector) && selector->no_children) {
		table_for_each(struct known, known, &selector->family)
			add_candidate(candidates, known->pid, 0);
	} else {
		scan_machine(selector, candidates);
	}
}

/*
 * Whether a process is a user program other than memleak-gpu and its children. Apart from the
 * command, our children are helpers, such as short-lived tests of kernel features.
 */
static bool is_foreign_program(const struct selector *selector, pid_t pid,
			       const struct proc_identity *identity)
{
	return !identity->kernel_thread && pid != selector->self &&
	       identity->parent_pid != selector->self;
}

static bool is_member(const struct selector *selector, const struct candidate *candidate,
		      const struct candidate *parent)
{
	if (is_known(&selector->family, candidate->pid, candidate->identity.start_ticks))
		return true;
	return is_foreign_program(selector, candidate->pid, &candidate->identity) &&
	       (!follows_tree(selector) || (parent && parent->member));
}

static struct candidate *parent_of(const struct table *candidates, const struct candidate *child)
{
	pid_t parent = child->identity.parent_pid;

	return parent ? table_find(candidates, parent) : NULL;
}

static GArray *choose_parents_first(const struct selector *selector, struct table *candidates)
{
	g_autoptr(GPtrArray) lineage = g_ptr_array_new();
	GArray *members = array_new(pid_t);

	table_for_each(struct candidate, start, candidates) {
		for (struct candidate *at = start; at && !at->visited;
		     at = parent_of(candidates, at)) {
			at->visited = true;
			g_ptr_array_add(lineage, at);
		}
		while (lineage->len) {
			struct candidate *at = g_ptr_array_steal_index(lineage, lineage->len - 1);
			pid_t pid = at->pid;

			at->member = is_member(selector, at, parent_of(candidates, at));
			if (at->member && !at->identity.zombie)
				g_array_append_val(members, pid);
		}
	}
	return members;
}

GArray *selector_members(struct selector *selector)
{
	struct table candidates = TABLE_OF(struct candidate);

	gather(selector, &candidates);
	GArray *members = choose_parents_first(selector, &candidates);

	/*
	 * A scan of /proc that found nothing may have failed, so keep the remembered processes
	 * then.
	 */
	if (candidates.count)
		table_clear(&selector->family);
	table_for_each(struct candidate, candidate, &candidates) {
		/* procfs gives inode 1 to an entry that it could not instantiate. */
		if (!candidate->member && candidate->inode > 1)
			remember(&selector->outsiders, candidate->pid, candidate->inode);
		else if (candidate->member && follows_tree(selector))
			remember(&selector->family, candidate->pid,
				 candidate->identity.start_ticks);
	}
	table_clear(&candidates);
	return members;
}

bool selector_contains(struct selector *selector, pid_t pid)
{
	struct proc_identity identity;

	if (follows_tree(selector))
		return true;
	if (proc_read_identity(pid, &identity) || !is_foreign_program(selector, pid, &identity))
		return false;
	if (!selector->cgroup.folder)
		return true;
	g_autofree char *path = hierarchy_path_of_process(selector->cgroup.hierarchy, pid);

	return path && cgroup_path_below(path, selector->cgroup.path);
}

bool selector_is_gone(struct selector *selector)
{
	struct stat status;

	if (selector->gone || !selector->cgroup.folder || !stat(selector->cgroup.folder, &status) ||
	    errno != ENOENT)
		return selector->gone;
	selector->gone = true;
	log_warning("cgroup %s has been removed%s, so there is nothing more to watch",
		    selector->cgroup.path,
		    selector->kind == TARGET_CONTAINER ? " with its container" : "");
	return true;
}
