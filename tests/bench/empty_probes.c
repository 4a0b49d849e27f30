/*
 * Puts our heap probes into a process with programs that do nothing: empty_probes PID LIBC [r].
 * With `r` every return is taken, as it must be to count every block.
 */
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "features.skel.h"
#include "probe/allocators.h"
#include "probe/features.h"
#include "probe/links.h"

static int attach(const struct bpf_program *program, const struct plan *plan, pid_t pid,
		  const struct probe *probe, bool at_return)
{
	struct link_request request = {program, plan->file_fd,       pid, at_return,
				       1,       &probe->file_offset, NULL};

	return link_open(&request) < 0;
}

int main(int argc, char **argv)
{
	struct plan_options options = {.return_probes = true};
	struct features features;
	struct elf_file *libc;
	int failures = 0;

	if (argc < 3 || features_obstacle().error || elf_file_open(open(argv[2], O_RDONLY), &libc))
		return 1;
	features_probe(closer_open(), &features);
	const struct plan *plan = plan_open(libc, argv[2], false, &options);
	struct features_bpf *object = features_bpf__open();
	pid_t pid = (pid_t)strtol(argv[1], NULL, 10);

	bpf_program__set_autoload(object->progs.count_fexit, false);
	bpf_program__set_autoload(object->progs.count_multi, features.multi_links);
	bpf_program__set_autoload(object->progs.count_session, features.sessions);
	bpf_program__set_expected_attach_type(object->progs.count_multi, ATTACH_UPROBE_MULTI);
	bpf_program__set_expected_attach_type(object->progs.count_session, ATTACH_UPROBE_SESSION);
	if (!plan || features_bpf__load(object))
		return 1;
	const struct bpf_program *plain =
		features.multi_links ? object->progs.count_multi : object->progs.count_single;

	array_for_each(const struct probe, probe, plan->probes[SOURCE_HEAP]) {
		bool in_session = probe->with_return_probe && features.sessions && argc == 3;

		failures += attach(in_session ? object->progs.count_session : plain, plan, pid,
				   probe, false);
		if (probe->with_return_probe && !in_session)
			failures += attach(plain, plan, pid, probe, true);
	}
	if (failures)
		return 1;
	printf("live\n");
	fflush(stdout);
	pause();
}
