/* The `top` command: shows a live target, a recording, or a process picked from a list. */
#include "base/clock.h"
#include "cli/commands.h"
#include "cli/replay.h"
#include "cli/signals.h"
#include "cli/top_wait_for_key.h"
#include "collect/census_once.h"

#define LIST_PERIOD_NS (2 * NS_PER_S)

/* Leaves 0 in `pid` if the user quits instead. */
static int choose_process(struct top *top, int signal_fd, pid_t *pid)
{
	struct top_request request;
	struct selector *selector;
	int error = selector_open(&(struct target_options){.kind = TARGET_ALL}, &selector);

	if (error)
		return error;
	do {
		g_autoptr(Snapshot) list = snapshot_new();

		list_processes(selector, list);
		top_show(top, TOP_CHOOSING, list);
		request = await_request(top, signal_fd, monotonic_ns() + LIST_PERIOD_NS);
	} while (request.kind != TOP_QUIT && request.kind != TOP_WATCH);
	selector_close(selector);
	*pid = request.pid;
	return 0;
}

static int browse(struct top *top, int signal_fd, struct catalog *catalog,
		  const struct options *options)
{
	g_autoptr(Recording) recording = NULL;
	struct top_request request = {.kind = TOP_SEEK};
	u32 index;
	int error = recording_open(options->files[0], catalog, &recording)
			    ?: replay_find(recording_stamps(recording), options->files[0],
					   &options->at[0], &index);

	for (; !error && request.kind != TOP_QUIT;
	     request = await_request(top, signal_fd, UINT64_MAX)) {
		index = CLAMP((s64)index + request.steps, 0, recording_stamps(recording)->len - 1);
		g_autoptr(Snapshot) snapshot = replay_read(recording, NULL, index, options);

		if (snapshot)
			top_show(top, TOP_RECORDING, snapshot);
	}
	top_show(top, TOP_RECORDING, NULL);
	return error;
}

enum exit_code command_top(const struct options *options)
{
	auto_fd int signal_fd = signals_catch(false);
	struct catalog *catalog = catalog_open();
	struct options chosen = *options;
	struct top *top = NULL;
	int error = top_open(&options->view, &top);
	enum exit_code code = EXIT_DONE;

	if (!error && options->file_count) {
		error = browse(top, signal_fd, catalog, options);
	} else if (!error) {
		if (options->target.kind == TARGET_NONE)
			error = choose_process(top, signal_fd, &chosen.target.pid);
		if (chosen.target.pid)
			chosen.target.kind = TARGET_PID;
		if (chosen.target.kind != TARGET_NONE)
			code = watch_in_top(&chosen, top);
	}
	top_close(top);
	catalog_close(catalog);
	return error ? EXIT_FAILED : code;
}
