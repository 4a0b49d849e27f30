/* Opening files in a target's root, with the target's rights. */
#include <grp.h>
#include <signal.h>
#include <sys/wait.h>

#include "shell.h"
#include "symbol/source.h"

enum {
	USER = 54321,
	TEAM = 54322
};

/* The root of a process that has since ended. A confined one ran in `folder` as USER and TEAM. */
static struct root *root_of_child(const char *folder, bool confined)
{
	int status;

	if (confined && geteuid()) {
		print_message("changing the root and the user needs root\n");
		skip();
	}

	pid_t pid = fork();

	if (!pid) {
		if (chdir(folder) < 0 || (confined && (chroot(".") < 0 || chdir("/app") < 0 ||
						       setgroups(1, &(gid_t){TEAM}) < 0 ||
						       setgid(USER) || setuid(USER))))
			_exit(1);
		raise(SIGSTOP);
		_exit(0);
	}
	assert_int_equal(waitpid(pid, &status, WUNTRACED), pid);
	assert_true(WIFSTOPPED(status));

	struct root *root = root_open(pid);

	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	assert_non_null(root);
	assert_null(root_open(pid));
	return root;
}

static int try_open(struct root *root, const char *path, bool as_owner)
{
	auto_fd int fd = root_open_file(root, path, KIB, as_owner);

	return MIN(fd, 0);
}

static void expect_line(struct root *root, const char *path, u32 line, const char *expected)
{
	g_autofree char *text = source_read_line(root, path, line);

	assert_string_equal(text ?: "none", expected);
}

SCRATCH_TEST(only_small_regular_files_open)
{
	struct root *root = root_of_child(*folder, false);

	shell(*folder, "touch plain; mkfifo pipe; truncate -s 100G huge");
	assert_int_equal(try_open(root, "plain", true), 0);
	assert_int_equal(try_open(root, "pipe", true), -EINVAL);
	assert_int_equal(try_open(root, "huge", false), -EFBIG);
	assert_int_equal(try_open(root, "/dev/zero", false), -EINVAL);
	assert_int_equal(try_open(root, "/proc/self/status", false), -EINVAL);
	root_unref(root);
}

SCRATCH_TEST(lines_are_trimmed_and_bounded)
{
	struct root *root = root_of_child(*folder, false);

	shell(*folder, "printf 'one\\r\\n\\t two \\n\\nlast' > a; seq 100000 > b;"
		       "yes 内 | head -n 9000 | tr -d '\\n' > c");
	expect_line(root, "a", 1, "one");
	expect_line(root, "a", 2, "two");
	expect_line(root, "a", 3, "none");
	expect_line(root, "a", 4, "last");
	expect_line(root, "a", 5, "none");
	expect_line(root, "b", 99999, "99999");

	g_autofree char *cut = source_read_line(root, "c", 1);

	assert_true(strlen(cut) < 256 && g_utf8_validate(cut, -1, NULL));
	root_unref(root);
}

SCRATCH_TEST(no_link_leads_out_of_the_root)
{
	shell(*folder, "mkdir -p jail/app; echo outside > file; echo inside > jail/file;"
		       "ln -s $PWD/file jail/app/absolute; ln -s ../../file jail/app/relative;"
		       "chmod -R a+rX .");

	g_autofree char *jail = g_build_filename(*folder, "jail", NULL);
	struct root *root = root_of_child(jail, true);

	expect_line(root, "absolute", 1, "none");
	expect_line(root, "relative", 1, "inside");
	expect_line(root, "../../file", 1, "inside");
	root_unref(root);
}

SCRATCH_TEST(the_owner_needs_permission_and_we_keep_ours)
{
	shell(*folder, "chmod 755 .; mkdir -m 755 app");

	struct root *root = root_of_child(*folder, true);

	shell(*folder,
	      "cd app; mkdir -m 700 closed; touch secret ours team closed/open;"
	      "chmod 600 secret; chmod 640 ours team; chgrp 54322 team; chmod 644 closed/open");
	assert_int_equal(try_open(root, "team", true), 0);
	assert_int_equal(try_open(root, "secret", true), -EACCES);
	assert_int_equal(try_open(root, "ours", true), -EACCES);
	assert_int_equal(try_open(root, "closed/open", true), -EACCES);
	assert_int_equal(try_open(root, "secret", false), 0);
	assert_false(group_member(TEAM));
	root_unref(root);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(only_small_regular_files_open),
		scratch_test(lines_are_trimmed_and_bounded),
		scratch_test(no_link_leads_out_of_the_root),
		scratch_test(the_owner_needs_permission_and_we_keep_ours),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
