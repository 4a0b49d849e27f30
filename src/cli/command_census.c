/* The `census` command: reports once what holds each process's memory. It needs no BPF. */
#include <malloc.h>

#include "cli/commands.h"
#include "cli/presenter.h"
#include "collect/census_once.h"

enum exit_code command_census(const struct options *options)
{
	struct selector *selector = NULL;
	struct presenter *presenter = NULL;
	g_autoptr(Snapshot) snapshot = NULL;

	/*
	 * The object graph's arrays grow by doubling. If malloc maps them separately, mremap() can
	 * grow them without a second copy.
	 */
	mallopt(M_MMAP_THRESHOLD, MIB);
	/* A recording is compared with others later, and `diff` needs all owners in both. */
	bool may_be_brief = !options->view.verbose && !options->record_path;
	int error = selector_open(&options->target, &selector) ?: presenter_open(options, &presenter)
			    ?: census_once(&options->target, selector, may_be_brief, &snapshot)
			    ?: presenter_show(presenter, snapshot);
	int close_error = presenter_close(presenter);

	g_clear_pointer(&selector, selector_close);
	return exit_code_of(error ?: close_error);
}
