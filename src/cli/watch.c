/* The live command: attach, then sample and report until it is time to stop. */
#include <malloc.h>
#include <poll.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/log.h"
#include "census/background.h"
#include "cli/check.h"
#include "cli/commands.h"
#include "cli/exit_signals.h"
#include "cli/launch_supervisor.h"
#include "cli/limit_own_memory.h"
#include "cli/presenter.h"
#include "cli/top_wait_for_key.h"
#include "collect/collector.h"
#include "diagnose/diagnosis.h"
#include "target/spawn.h"
#include "top/terminal.h"

/* The time between samples is random, so that they do not synchronize with a periodic job. */
#define SAMPLE_MIN_NS (350 * NS_PER_MS)
#define SAMPLE_MAX_NS (650 * NS_PER_MS)
/* While every process is on standby, samples are this many times further apart. */
#define STANDBY_SAMPLE_TIMES 3
#define UNDECIDED_POLL_MS 50
/* Once we are told to end, we give up on output that nothing has read for this long. */
#define READER_PATIENCE_NS (2 * NS_PER_S)
#define BACKLOG_POLL_MS 5

struct watch_session {
	const struct options *options;
	struct target_options target;
	struct supervisor *supervisor; /* these two are NULL unless there is a command */
	struct spawn *spawn;
	struct selector *selector;
	struct catalog *catalog;
	struct presenter *presenter; /* NULL in `top` */
	struct top *top;
	struct holders *holders;
	struct live_census *census;
	struct diagnosis *diagnosis;
	struct collector *collector;
	struct gate *gate; /* the pass or fail rules of `check`; else NULL */
	struct memory_guard guard;
	int memory_error; /* if set, the next report is the last */
	int signal_fd;
	int record_error; /* recording a sample failed; the next report ends the run */
	struct end_signals end_signals;
	enum end_request end_request; /* the latest decision of end_signals_decide() */
	bool told_to_end;
	bool ends_with_command; /* the command was signalled; do not wait for its descendants */
	bool found_leak, has_reported;
	bool is_idle; /* every process is on standby */
};

/* Raises the limit on open files, since every binary and every BPF link needs a descriptor. */
static void raise_limits(void)
{
	struct rlimit files;

	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	/*
	 * Tables and debug information are large and short-lived. Have malloc map them separately,
	 * so that freeing them returns the memory to the kernel.
	 */
	mallopt(M_MMAP_THRESHOLD, MIB);
	mallopt(M_ARENA_MAX, 2);
}

static int open_collector(struct watch_session *session)
{
	const struct options *options = session->options;
	struct collector_options wanted = {
		.target = session->target,
		.layers = options->view.layers,
		.names_kernel_layer = options->names_kernel_layer,
		.limit = options->exact ? (struct overhead_limit){0}
					: (struct overhead_limit){options->max_overhead_pct,
								  options->later_overhead_pct},
		.stands_by = options->standby,
		.probes = options->no_probes      ? PROBES_UNWANTED
			  : options->needs_probes ? PROBES_NEEDED
						  : PROBES_IF_POSSIBLE,
		.min_size_bytes = options->min_size_bytes,
		.max_size_bytes = options->max_size_bytes,
		.sample_rate = options->sample_rate,
		.max_blocks = options->max_blocks,
		.object = options->object,
		.symbols_prefix = options->symbols_prefix,
		.trace = options->trace,
		.command_files = session->spawn ? spawn_files(session->spawn) : NULL,
	};

	return collector_open(&wanted, session->selector, session->catalog, session->holders,
			      &session->collector);
}

/*
 * Lets the forked child exec the command. Ctrl-Z may have stopped the child before its exec, and
 * the shell then waits for us to stop too.
 */
static int release_command(struct watch_session *session)
{
	if (supervisor_is_gone(session->supervisor))
		return -ECANCELED;
	struct pollfd fds[] = {{spawn_let_go(session->spawn), POLLIN, 0},
			       {session->signal_fd, POLLIN, 0}};

	/* Once the child has run exec, we must detach the probes before we stop. */
	poll(fds, G_N_ELEMENTS(fds), -1);
	signals_allow_stop(!fds[0].revents);
	int error = spawn_release(session->spawn);

	signals_allow_stop(false);
	return error;
}

static int open_session(struct watch_session *session)
{
	int error = 0;

	if (session->target.kind == TARGET_COMMAND) {
		if ((error = spawn_open(session->target.argv, &session->spawn)))
			return error;
		session->target.pid = spawn_pid(session->spawn);
		supervisor_note_command(session->supervisor, session->target.pid);
	}
	raise_limits();
	session->guard.own = own_memory_open();
	session->signal_fd = signals_catch(session->spawn);
	log_defer();
	session->catalog = catalog_open();
	session->diagnosis = diagnosis_open();
	session->holders = session->options->no_holders ? NULL : holders_open();
	error = selector_open(&session->target, &session->selector)
			?: (session->top ? 0 : presenter_open(session->options, &session->presenter))
			?: open_collector(session)
			?: session->spawn ? release_command(session) : 0;
	if (error)
		return error;
	if (!session->options->no_census)
		session->census = live_census_open(
			session->holders, session->target.own_names,
			(struct probe_source){session->collector, collector_device_at,
					      collector_recent_blocks, collector_block_is_live});
	struct pollfd exec_event = {collector_fd(session->collector), POLLIN, 0};

	if (session->spawn && exec_event.fd >= 0)
		poll(&exec_event, 1, 1000);
	collector_poll(session->collector);
	return collector_check(session->collector);
}

static size_t backlog_bytes(const struct watch_session *session)
{
	return log_backlog_bytes() +
	       (session->presenter ? presenter_backlog_bytes(session->presenter) : 0);
}

/*
 * Waits until queued output is written. The probes are detached by now, so a pager may take as long
 * as it needs, unless we are told to end.
 */
static void await_readers(struct watch_session *session)
{
	struct pollfd signals = {session->signal_fd, POLLIN, 0};
	struct caught_signal caught;
	u64 progress_ns = monotonic_ns();

	for (size_t before = SIZE_MAX, left; (left = backlog_bytes(session)); before = left) {
		if (left < before)
			progress_ns = monotonic_ns();
		if (session->told_to_end && monotonic_ns() > progress_ns + READER_PATIENCE_NS)
			return;
		poll(&signals, 1, BACKLOG_POLL_MS);
		if (!signals_take(session->signal_fd, &caught))
			continue;
		session->told_to_end |= !caught.suspends;
		if (caught.suspends)
			signals_stop_now(caught.number);
	}
}

static int close_presenter(struct watch_session *session)
{
	int error = presenter_finish(session->presenter);

	await_readers(session);
	if (presenter_backlog_bytes(session->presenter))
		log_warning("the last reports were not written, since nothing was reading them");
	int close_error = presenter_close(g_steal_pointer(&session->presenter));

	return error ?: close_error;
}

/* After the target has ended, its last report stays on screen until the user quits. */
static void leave_top(struct watch_session *session)
{
	if (session->has_reported && !session->told_to_end) {
		top_note_end(session->top);
		while (await_request(session->top, session->signal_fd, UINT64_MAX).kind != TOP_QUIT)
			;
	}
	top_show(session->top, TOP_RECORDING, NULL);
}

static int close_session(struct watch_session *session)
{
	g_clear_pointer(&session->census, live_census_close);
	g_clear_pointer(&session->holders, holders_close);
	g_clear_pointer(&session->collector, collector_close);
	int error = session->presenter ? close_presenter(session) : 0;

	if (session->top)
		leave_top(session);
	g_clear_pointer(&session->diagnosis, diagnosis_close);
	g_clear_pointer(&session->selector, selector_close);
	catalog_close(session->catalog);
	own_memory_close(session->guard.own);
	return error;
}

static struct snapshot *take_sample(struct watch_session *session,
				    const struct sample_options *options)
{
	struct snapshot *snapshot = collector_sample(session->collector, options);

	if (session->holders)
		holders_describe(session->holders, snapshot);
	if (session->census)
		live_census_describe(session->census, snapshot, options->is_last);
	if (session->presenter && !session->record_error)
		session->record_error = presenter_record_sample(session->presenter, snapshot);
	diagnosis_step(session->diagnosis, snapshot);
	if (session->holders)
		holders_update(session->holders, snapshot);
	if (session->census)
		live_census_update(session->census, snapshot);
	if (session->gate)
		gate_observe(session->gate, snapshot);
	session->is_idle = collector_follow_up(session->collector, snapshot);
	diagnosis_drop_unjudged_holders(snapshot);
	return snapshot;
}

static int report(struct watch_session *session, bool is_last)
{
	const struct options *options = session->options;
	bool is_for_pytorch = options->format == FORMAT_TORCH_SNAPSHOT;
	bool draws_segments = is_for_pytorch || options->format == FORMAT_HTML || options->listen ||
			      (is_last && options->record_path);
	struct sample_options wanted = {
		.older_ns = is_for_pytorch ? 0 : options->older_ms * NS_PER_MS,
		.with_blocks = options->view.show_allocs || is_for_pytorch,
		.segments = options->view.show_allocs ? SEGMENTS_CURRENT
			    : draws_segments          ? SEGMENTS_LATEST
						      : SEGMENTS_NONE,
		.is_last = is_last,
	};
	g_autoptr(Snapshot) snapshot = take_sample(session, &wanted);

	session->found_leak = false;
	array_for_each(const struct finding, finding, snapshot->findings)
		session->found_leak |= finding->kind == FINDING_LEAK;
	snapshot_hold_stacks(snapshot);
	session->has_reported = true;
	if (session->top) {
		top_show(session->top, TOP_LIVE, snapshot);
		return 0;
	}
	return presenter_show_live(session->presenter, snapshot, is_last) ?: session->record_error;
}

/*
 * Suspends the watch. The probes are detached first, because nothing would keep them within the
 * slowdown budget while we are stopped.
 */
static void suspend(struct watch_session *session, int signal_number)
{
	if (signal_number != SIGSTOP)
		signals_prepare_stop(signal_number);
	collector_suspend(session->collector);
	if (session->top)
		terminal_leave();
	if (signal_number != SIGSTOP)
		signals_stop(signal_number);
	else if (collector_owes_stop(session->collector))
		raise(SIGSTOP);
	if (session->top)
		terminal_return();
	collector_resume(session->collector);
}

static void answer_signals(struct watch_session *session)
{
	struct caught_signal caught;

	if (session->collector && collector_owes_stop(session->collector))
		suspend(session, SIGSTOP);
	while (signals_take(session->signal_fd, &caught)) {
		if (caught.suspends && !session->collector)
			signals_stop_now(caught.number);
		else if (caught.suspends)
			suspend(session, caught.number);
		else
			end_signals_add(&session->end_signals, &caught, monotonic_ns());
	}
	session->end_request = end_signals_decide(
		&session->end_signals, session->spawn && spawn_is_running(session->spawn),
		monotonic_ns());
	/*
	 * As time(1) does, wait for a signalled command, which may save its work or keep running.
	 */
	session->ends_with_command |= session->end_request == END_WITH_COMMAND;
	session->told_to_end |= session->end_request >= END_WATCH ||
				(session->supervisor && supervisor_is_gone(session->supervisor));
	if (session->end_request == END_ALL)
		supervisor_leave_command(session->supervisor);
}

static void answer_keys(struct watch_session *session)
{
	struct top_request request = top_step(session->top);

	session->told_to_end |= request.kind == TOP_QUIT;
	if (request.kind == TOP_CENSUS)
		live_census_request(session->census, request.pid);
}

static bool is_over(struct watch_session *session)
{
	session->told_to_end |= session->ends_with_command && !spawn_is_running(session->spawn);
	return session->told_to_end || session->memory_error ||
	       collector_is_done(session->collector);
}

static int wait_ms(const struct watch_session *session, u64 deadline_ns)
{
	u64 now_ns = monotonic_ns(), until_ns = MIN(deadline_ns, quota_read(false).due_ns);
	int left_ms = (int)((MAX(until_ns, now_ns) - now_ns + NS_PER_MS - 1) / NS_PER_MS);

	if (session->end_request == END_UNDECIDED)
		left_ms = MIN(left_ms, UNDECIDED_POLL_MS);
	return session->top ? MIN(left_ms, TOP_PERIOD_MS) : left_ms;
}

/* Handles events until `deadline_ns`. Returns false if it is time to stop. */
static bool wait_until(struct watch_session *session, u64 deadline_ns)
{
	do {
		struct pollfd fds[] = {{session->signal_fd, POLLIN, 0},
				       {collector_fd(session->collector), POLLIN, 0},
				       {session->top ? STDIN_FILENO : -1, POLLIN, 0}};

		if (is_over(session))
			return false;
		poll(fds, G_N_ELEMENTS(fds), wait_ms(session, deadline_ns));
		session->memory_error =
			memory_guard_step(&session->guard, session->collector, session->census);
		answer_signals(session);
		if (session->top)
			answer_keys(session);
		collector_poll(session->collector);
	} while (monotonic_ns() < deadline_ns);
	return !is_over(session);
}

static int run(struct watch_session *session)
{
	const struct sample_options plain = {0};
	u64 interval_ns = (u64)(session->options->interval_s * NS_PER_S);
	u64 report_ns = monotonic_ns() + interval_ns;

	for (u64 reports = 1;;) {
		u64 sample_ns =
			monotonic_ns() + (u64)g_random_double_range(SAMPLE_MIN_NS, SAMPLE_MAX_NS) *
						 (session->is_idle ? STANDBY_SAMPLE_TIMES : 1);
		/*
		 * Making a report takes a sample too, so skip a sample that is due just before a
		 * report.
		 */
		bool reports_next = report_ns < sample_ns + SAMPLE_MIN_NS / 2;

		if (!wait_until(session, reports_next ? report_ns : sample_ns))
			return report(session, true) ?: session->memory_error;
		if (!reports_next) {
			snapshot_unref(take_sample(session, &plain));
			continue;
		}
		bool is_last = reports++ == session->options->count;
		int error = report(session, is_last);

		if (error || is_last)
			return error;
		report_ns = MAX(report_ns + interval_ns, monotonic_ns());
	}
}

/*
 * Waits for the command after the watch is over. The supervisor would wait too, but on its own it
 * cannot tell which signals are meant to end the wait.
 */
static void await_command(struct watch_session *session)
{
	struct pollfd signals = {session->signal_fd, POLLIN, 0};

	if (!spawn_is_running(session->spawn) || session->told_to_end)
		return;
	log_info("the watch is over; waiting for %s to end", session->target.argv[0]);
	malloc_trim(0);
	while (!session->told_to_end && !session->memory_error &&
	       spawn_is_running(session->spawn)) {
		poll(&signals, 1, UNDECIDED_POLL_MS);
		answer_signals(session);
	}
}

static enum exit_code watch(const struct options *options, struct top *top,
			    struct supervisor *supervisor)
{
	struct watch_session session = {.options = options,
					.target = options->target,
					.supervisor = supervisor,
					.top = top,
					.signal_fd = -1};

	if (top)
		top_show(top, TOP_LIVE, NULL);
	if (options->command == COMMAND_CHECK)
		session.gate = gate_open(options->warm_up_s,
					 (s64)MIN(options->tolerated_bytes, INT64_MAX));
	int error = open_session(&session) ?: run(&session);
	int close_error = close_session(&session);

	if (session.spawn)
		await_command(&session);
	bool command_failed = session.gate && session.spawn && spawn_has_failed(session.spawn);
	enum exit_code code = exit_code_of(error ?: close_error);

	if (code == EXIT_DONE && session.gate)
		code = check_conclude(gate_decide(session.gate), options, command_failed);
	else if (!error && !close_error && options->fail_on_leak && session.found_leak)
		code = EXIT_LEAK;
	gate_close(session.gate);
	spawn_close(session.spawn);
	await_readers(&session);
	close_fd(&session.signal_fd);
	return code;
}

enum exit_code watch_in_top(const struct options *options, struct top *top)
{
	return watch(options, top, NULL);
}

static enum exit_code watch_command(const struct options *options, struct supervisor *supervisor)
{
	return watch(options, NULL, supervisor);
}

int command_watch(const struct options *options)
{
	if (options->target.kind == TARGET_COMMAND)
		return supervisor_run(options, watch_command);
	return watch(options, NULL, NULL);
}
