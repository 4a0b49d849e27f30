/*
 * Decides when the NVML helper runs, how often it is queried, and how long its answers stay valid.
 */
#include "target/gpu_monitor.h"

#include "base/clock.h"
#include "target/nvml_subprocess.h"

#define MIN_INTERVAL_NS (400 * NS_PER_MS)
#define MAX_INTERVAL_NS (30 * NS_PER_S)
#define INTERVAL_PER_COST 100 /* so that NVML is busy for 1% of the time */
/* A helper's first answer includes the start of NVML. */
#define FIRST_PATIENCE_NS NS_PER_S
/* After this long without an answer, the figures that we have are no longer shown. */
#define OVERDUE_NS (3 * NS_PER_S)
/* After this long, a helper that hangs or cannot start NVML is replaced. */
#define RETRY_NS (30 * NS_PER_S)
/* A helper exits if the next request is this much later than expected. */
#define IDLE_MARGIN_NS (10 * NS_PER_S)

struct gpu_monitor {
	u64 patience_ns;
	struct gpu_helper helper;
	struct gpu_survey survey;
	bool was_read;
	bool has_hung;     /* a request timed out, so do not wait again until an answer comes */
	u64 pending_ns;    /* when the request that has no answer yet was sent; or 0 */
	u64 next_ask_ns;   /* when the cached NVML reading is due to be renewed */
	u64 next_start_ns; /* the earliest time to restart the helper after a failure */
	u64 cost_ns;       /* how long NVML took for the latest answer */
};

struct gpu_monitor *gpu_monitor_open(u64 patience_ns)
{
	struct gpu_monitor *monitor = g_new0(struct gpu_monitor, 1);

	monitor->patience_ns = patience_ns;
	monitor->helper = NO_GPU_HELPER;
	monitor->survey = gpu_survey_new();
	return monitor;
}

static void stop_helper(struct gpu_monitor *monitor)
{
	gpu_helper_stop(&monitor->helper, GPU_PATIENCE_LIVE_NS);
	monitor->pending_ns = monitor->next_ask_ns = monitor->cost_ns = 0;
	monitor->survey.is_awaited = false;
}

void gpu_monitor_close(struct gpu_monitor *monitor)
{
	if (!monitor)
		return;
	stop_helper(monitor);
	gpu_survey_clear(&monitor->survey);
	g_free(monitor);
}

/*
 * Drops the usage figures. The list of devices and their sizes stay, since those do not go stale.
 */
static void drop_figures(struct gpu_survey *survey, const char *why)
{
	array_for_each(struct gpu_unit, unit, survey->units)
		unit->used_bytes = UNKNOWN;
	g_array_set_size(survey->uses, 0);
	g_strlcpy(survey->problem, why, sizeof(survey->problem));
	survey->asked_ns = 0;
}

static void retry_later(struct gpu_monitor *monitor)
{
	stop_helper(monitor);
	monitor->next_start_ns = monotonic_ns() + RETRY_NS;
}

static bool start_helper(struct gpu_monitor *monitor)
{
	stop_helper(monitor);
	if (monotonic_ns() < monitor->next_start_ns)
		return false;
	int error = gpu_helper_start(&monitor->helper);

	if (error && error != -EBUSY) {
		g_autofree char *why = g_strdup_printf(
			"the process that reads NVML did not start (%s)", g_strerror(-error));

		drop_figures(&monitor->survey, why);
		retry_later(monitor);
	} else if (!monitor->survey.problem[0]) {
		drop_figures(&monitor->survey, "NVML has not answered yet");
	}
	return !error;
}

static u64 interval_after(u64 cost_ns)
{
	return CLAMP(cost_ns * INTERVAL_PER_COST, MIN_INTERVAL_NS, MAX_INTERVAL_NS);
}

/*
 * Sends a request, and returns how many ns to wait for the answer, or 0 on failure. It restarts the
 * helper if needed, since the helper may have exited while we were stopped.
 */
static u64 ask(struct gpu_monitor *monitor, bool fresh)
{
	struct survey_request request = {interval_after(monitor->cost_ns) + IDLE_MARGIN_NS, fresh};
	bool is_first = monitor->helper.channel < 0 || gpu_helper_ask(&monitor->helper, &request);

	if (is_first && (!start_helper(monitor) || gpu_helper_ask(&monitor->helper, &request)))
		return 0;
	monitor->pending_ns = monotonic_ns();
	monitor->survey.is_awaited = !monitor->has_hung;
	return is_first ? MAX(monitor->patience_ns, FIRST_PATIENCE_NS) : monitor->patience_ns;
}

/* Schedules the next request. The interval grows only after two slow answers in a row. */
static void accept_answer(struct gpu_monitor *monitor, u64 cost_ns)
{
	monitor->survey.asked_ns = monitor->pending_ns;
	monitor->next_ask_ns = monitor->pending_ns + interval_after(MIN(cost_ns, monitor->cost_ns));
	monitor->cost_ns = cost_ns;
	monitor->pending_ns = 0;
	monitor->has_hung = monitor->survey.is_awaited = false;
	if (!monitor->survey.units->len)
		retry_later(monitor);
}

static void receive(struct gpu_monitor *monitor, u64 patience_ns)
{
	u64 cost_ns = 0;
	int error = gpu_helper_receive(&monitor->helper, monotonic_ns() + patience_ns,
				       &monitor->survey, &cost_ns);
	u64 waited_ns = monotonic_ns() - monitor->pending_ns;

	if (!error) {
		accept_answer(monitor, cost_ns);
	} else if (error == -EPIPE) {
		drop_figures(&monitor->survey, "the process that reads NVML ended unexpectedly");
		retry_later(monitor);
	} else if (waited_ns >= OVERDUE_NS) {
		drop_figures(&monitor->survey, "NVML does not answer");
		monitor->has_hung = true;
		monitor->survey.is_awaited = false;
		if (waited_ns >= RETRY_NS)
			stop_helper(monitor);
	}
}

const struct gpu_survey *gpu_monitor_read(struct gpu_monitor *monitor, bool fresh)
{
	monitor->was_read = true;
	if (monitor->pending_ns) {
		receive(monitor, 0);
	} else if (fresh || monotonic_ns() >= monitor->next_ask_ns) {
		u64 patience_ns = ask(monitor, fresh);

		if (patience_ns)
			receive(monitor, monitor->has_hung ? 0 : patience_ns);
	}
	return &monitor->survey;
}

const struct gpu_survey *gpu_monitor_latest(const struct gpu_monitor *monitor)
{
	return &monitor->survey;
}

void gpu_monitor_close_if_unused(struct gpu_monitor *monitor)
{
	if (!monitor->was_read) {
		if (monitor->helper.channel >= 0)
			drop_figures(&monitor->survey, "");
		stop_helper(monitor);
	}
	monitor->was_read = false;
}
