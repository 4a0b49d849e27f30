/* Reading /proc, and starting a command. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "scratch.h"
#include "target/proc.h"
#include "target/selector.h"
#include "target/spawn.h"

#define NOBODY 65534

#define wait_until(condition)                                                                      \
	for (int tries = 0; !(condition); tries++, g_usleep(1000))                                 \
	assert_true(tries < 60000)

TEST(a_name_cannot_pose_as_other_fields)
{
	struct proc_identity identity;
	struct proc_status status;

	assert_int_equal(
		proc_parse_identity("7 (a) Z 1 (b) S 3 7 7 0 -1 64 0 0 0 0 0 0 0 0 20 0 2 0 99 1",
				    &identity),
		0);
	assert_int_equal(identity.parent_pid, 3);
	assert_int_equal(identity.start_ticks, 99);
	assert_false(identity.main_thread_exited);
	assert_int_equal(proc_parse_identity("7 (a) S 3", &identity), -EINVAL);

	assert_int_equal(proc_parse_status("Name:\t x\\nUid:\t0\nState:\tS (sleeping)\nUid:\t5\t6\n"
					   "RssAnon:\t  1 kB\nRssShmem:\t2 kB\nVmSwap:\t4 kB\n",
					   &status),
			 0);
	assert_string_equal(status.comm, " x\nUid:\t0");
	assert_int_equal(status.uid, 5);
	assert_int_equal(status.private_rss_bytes, 7 * KIB);
}

TEST(usage_and_the_machine_are_in_bytes)
{
	const char *meminfo = "MemTotal: 8 kB\nCommitLimit: 4 kB\n";
	struct memory_usage usage;
	struct machine machine;

	assert_int_equal(
		proc_parse_usage("Pss: 99 kB\nPss_Anon: 1 kB\nPss_File: 8 kB\nPss_Shmem: 2 kB\n"
				 "Swap: 64 kB\nSwapPss: 4 kB\n",
				 &usage),
		0);
	assert_int_equal(usage.resident_bytes, 7 * KIB);
	assert_int_equal(usage.file_bytes, 8 * KIB);
	proc_parse_machine(meminfo, false, &machine);
	assert_int_equal(machine.total_bytes, 8 * KIB);
	assert_int_equal(machine.available_bytes, UNKNOWN);
	assert_int_equal(machine.commit_limit_bytes, UNKNOWN);
	proc_parse_machine(meminfo, true, &machine);
	assert_int_equal(machine.commit_limit_bytes, 4 * KIB);
}

TEST(maps_stay_ordered_when_they_change_during_a_read)
{
	struct proc_maps maps;

	proc_parse_maps(g_strdup("1000-2000 r-xp 00003000 fe:01 77      /my lib.so (deleted)\n"
				 "3000-4000 rw-p 00000000 00:00 0 \n"
				 "3000-6000 rw-s 00000000 00:00 0\nnonsense\n"),
			&maps);
	const struct proc_mapping *library = proc_maps_find(&maps, 0x1fff);

	assert_int_equal(maps.mappings->len, 2);
	assert_string_equal(library->path, "/my lib.so");
	assert_true(library->deleted && library->executable && !library->writable);
	assert_int_equal(library->offset, 0x3000);
	assert_null(proc_maps_find(&maps, 0x2000));
	assert_true(proc_maps_find(&maps, 0x5000)->shared);
	proc_maps_clear(&maps);
}

static int open_tree(pid_t pid, bool no_children, struct selector **out)
{
	return selector_open(&(struct target_options){.kind = TARGET_PID,
						      .pid = pid,
						      .no_children = no_children},
			     out);
}

static void assert_refused(pid_t pid, const char *reason)
{
	auto_scratch char *root = scratch_open();
	struct selector *selector;
	int saved = stderr_capture(root);
	int error = open_tree(pid, false, &selector);

	assert_stderr_has(root, saved, reason);
	assert_true(error < 0);
}

static void *wait_for_ever(void *unused)
{
	pause();
	return unused;
}

static void end(pid_t pid)
{
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
}

TEST(a_process_lives_while_any_thread_does)
{
	pid_t pid = fork();
	struct proc_identity identity;
	struct proc_status status;
	struct selector *selector;
	struct memory_usage usage;
	struct proc_maps maps;
	pthread_t thread;

	if (!pid) {
		pthread_create(&thread, NULL, wait_for_ever, NULL);
		syscall(SYS_exit, 0);
	}
	wait_until(!proc_read_identity(pid, &identity) && identity.main_thread_exited);
	g_autofree char *advice = g_strdup_printf("use -p %d", pid);
	g_autofree char *path = proc_read_environment(pid, "PATH");

	assert_refused(proc_live_thread(pid), advice);
	assert_string_equal(path, getenv("PATH"));
	assert_int_equal(proc_read_status(pid, &status), 0);
	assert_true(status.state != 'Z' && status.rss_bytes > 0);
	assert_int_equal(proc_read_usage(pid, &usage), 0);
	assert_int_equal(proc_read_maps(pid, &maps), 0);
	auto_fd int fd = proc_open_mapping(pid, proc_maps_find(&maps, (uintptr_t)end));

	assert_true(fd >= 0);
	proc_maps_clear(&maps);
	assert_int_equal(open_tree(pid, false, &selector), 0);
	g_autoptr(GArray) members = selector_members(selector);

	assert_int_equal(members->len, 1);
	selector_close(selector);

	kill(pid, SIGKILL);
	wait_until(!proc_read_identity(pid, &identity) && identity.zombie);
	assert_refused(pid, "zombie");
	end(pid);
	assert_refused(pid, "no such process");
	assert_int_equal(proc_read_maps(pid, &maps), -ESRCH);
	assert_refused(getpid(), "itself");
}

TEST(a_kernel_thread_is_refused)
{
	struct proc_identity identity;

	if (proc_read_identity(2, &identity) || !identity.kernel_thread) {
		print_message("no kernel thread is visible in this pid namespace\n");
		skip();
	}
	assert_refused(2, "kernel thread");
}

TEST(an_orphan_stays_a_member)
{
	pid_t *grandchild =
		mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct selector *tree, *alone;
	pid_t child = fork();

	if (!child) {
		if (!fork())
			g_atomic_int_set(grandchild, getpid());
		pause();
	}
	wait_until(g_atomic_int_get(grandchild));
	assert_int_equal(open_tree(child, false, &tree), 0);
	assert_int_equal(open_tree(child, true, &alone), 0);
	g_autoptr(GArray) both = selector_members(tree);
	g_autoptr(GArray) one = selector_members(alone);

	end(child);
	g_autoptr(GArray) orphan = selector_members(tree);

	end(*grandchild);
	assert_int_equal(both->len, 2);
	assert_memory_equal(both->data, ((pid_t[]){child, *grandchild}), 2 * sizeof(pid_t));
	assert_int_equal(one->len, 1);
	assert_int_equal(orphan->len, 1);
	assert_int_equal(g_array_index(orphan, pid_t, 0), *grandchild);
	selector_close(tree);
	selector_close(alone);
}

TEST(a_command_waits_and_inherits_the_state_of_signals)
{
	char *argv[] = {"sleep", "600", NULL};
	struct proc_status status;
	struct spawn *spawn;
	sigset_t blocked;

	sigemptyset(&blocked);
	sigaddset(&blocked, SIGUSR1);
	sigprocmask(SIG_BLOCK, &blocked, NULL);
	signal(SIGPIPE, SIG_IGN);
	assert_int_equal(spawn_open(argv, &spawn), 0);
	pid_t pid = spawn_pid(spawn);

	assert_int_equal(proc_read_status(pid, &status), 0);
	assert_string_not_equal(status.comm, "sleep");
	assert_int_equal(spawn_release(spawn), 0);
	wait_until(!proc_read_status(pid, &status) && !strcmp(status.comm, "sleep"));
	g_autofree char *text = proc_read_file(pid, "status");

	spawn_close(spawn);
	assert_int_equal(waitpid(pid, NULL, WNOHANG), 0);
	end(pid);
	assert_non_null(strstr(text, "SigBlk:\t0000000000000200"));
	assert_true(strtoull(strstr(text, "SigIgn:") + 7, NULL, 16) & 1 << (SIGPIPE - 1));
}

TEST(a_command_runs_as_the_caller_of_sudo)
{
	char *argv[] = {"/bin/sleep", "600", NULL};
	struct proc_status status;
	struct spawn *spawn;
	char *user = NULL;

	if (geteuid()) {
		print_message("changing user needs root\n");
		skip();
	}
	setenv("SUDO_UID", G_STRINGIFY(NOBODY), true);
	setenv("SUDO_GID", G_STRINGIFY(NOBODY), true);
	assert_int_equal(spawn_open(argv, &spawn), 0);
	unsetenv("SUDO_UID");
	pid_t pid = spawn_pid(spawn);

	assert_int_equal(spawn_release(spawn), 0);
	wait_until(!proc_read_status(pid, &status) && !strcmp(status.comm, "sleep") &&
		   (user = proc_read_environment(pid, "USER")));
	g_autofree char *text = proc_read_file(pid, "status");

	end(pid);
	spawn_close(spawn);
	assert_string_equal(user, "nobody");
	assert_non_null(
		strstr(text, "Uid:\t65534\t65534\t65534\t65534\nGid:\t65534\t65534\t65534"));
	assert_non_null(strstr(text, "Groups:\t65534"));
	g_free(user);
}

TEST(time_spent_waiting_for_a_cpu_is_the_second_figure_of_schedstat)
{
	unsigned long long ran_ns, waited_ns;
	u64 before_ns, after_ns;

	if (!g_file_test("/proc/self/schedstat", G_FILE_TEST_EXISTS)) {
		print_message("this kernel has no schedstat\n");
		skip();
	}
	assert_int_equal(proc_read_waited_ns(getpid(), getpid(), &before_ns), 0);
	g_autofree char *text = proc_read_file(getpid(), "schedstat");
	char *end;

	assert_int_equal(proc_read_waited_ns(getpid(), getpid(), &after_ns), 0);
	ran_ns = strtoull(text, &end, 10);
	waited_ns = strtoull(end, NULL, 10);
	assert_true(ran_ns > 0 && before_ns <= waited_ns && waited_ns <= after_ns);
	assert_int_equal(proc_read_waited_ns(getpid(), 0, &after_ns), -ESRCH);
}

TEST(a_missing_command_is_named)
{
	auto_scratch char *root = scratch_open();
	char *argv[] = {"/no/such/program", NULL};
	struct spawn *spawn;

	assert_int_equal(spawn_open(argv, &spawn), 0);
	int saved = stderr_capture(root);
	int error = spawn_release(spawn);

	spawn_close(spawn);
	assert_stderr_has(root, saved, "cannot run /no/such/program: No such file");
	assert_int_equal(error, -ENOENT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_name_cannot_pose_as_other_fields),
		cmocka_unit_test(usage_and_the_machine_are_in_bytes),
		cmocka_unit_test(maps_stay_ordered_when_they_change_during_a_read),
		cmocka_unit_test(a_process_lives_while_any_thread_does),
		cmocka_unit_test(a_kernel_thread_is_refused),
		cmocka_unit_test(an_orphan_stays_a_member),
		cmocka_unit_test(a_command_waits_and_inherits_the_state_of_signals),
		cmocka_unit_test(a_command_runs_as_the_caller_of_sudo),
		cmocka_unit_test(time_spent_waiting_for_a_cpu_is_the_second_figure_of_schedstat),
		cmocka_unit_test(a_missing_command_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
