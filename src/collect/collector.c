/* Setting a tracker up, and taking each event to the part that it is for. */
#include "base/clock.h"
#include "base/log.h"
#include "probe/links.h"
#include "collect/watched.h"

#define DEFAULT_MAX_BLOCKS 800000
#define EXACT_MAX_BLOCKS 3200000
#define RING_BYTES (8 * MIB)
#define EXACT_RING_BYTES (16 * MIB)
/* Reading the whole map back is dear, so it takes at most one part in this many of our time. */
#define RESYNC_PACE 4
/* The same for skipped hooks, which may never cease. */
#define REREAD_PACE 100

#define UPROBE_LAYERS (ALL_LAYERS & ~(LAYER_BIT(LAYER_PAGES) | LAYER_BIT(LAYER_MMAP)))

static void handle_driver(struct tracker *tracker, struct tracked *process,
			  const struct driver_event *event)
{
	struct gpu_tracker *gpu = blocks_gpu(tracker, process);
	struct trace *trace = image_trace(process->image, event->stack_id);
	u64 size_bytes;
	s32 device;

	gpu_tracker_set_host_pid(gpu, (pid_t)event->call.host_pid);
	if (gpu_tracker_is_oom(gpu, &event->call, trace, &device, &size_bytes))
		incidents_gpu_oom(tracker, process, device, size_bytes, NULL, trace);
	gpu_tracker_call(gpu, &event->call, trace);
}

static void handle_cache_oom(struct tracker *tracker, struct tracked *process,
			     const struct cache_oom_event *event)
{
	struct owner place = {.device = UNKNOWN};

	blocks_place(tracker, process, event->place, &place);
	if (place.on_device)
		incidents_gpu_oom(tracker, process, place.device, event->size_bytes,
				  event->totals.time_ns ? &event->totals : NULL,
				  image_trace(process->image, event->stack_id));
}

static void handle_own_event(struct tracker *tracker, struct tracked *process, const void *record)
{
	switch (((const struct event *)record)->type) {
	case EVENT_STACK:
		space_check_code(process);
		if (process->image->stale)
			members_refresh(tracker, process);
		image_add_stack(process->image, record);
		break;
	case EVENT_FAULT:
		process->residence.changed = true;
		pages_fault(process->pages, record,
			    sampled_trace(process, ((const struct fault_event *)record)->stack_id));
		break;
	case EVENT_MAPPING:
		space_handle(process, *(const struct mapping_event *)record);
		break;
	case EVENT_DRIVER:
		handle_driver(tracker, process, record);
		break;
	case EVENT_CACHE_OOM:
		handle_cache_oom(tracker, process, record);
		break;
	default:
		/* A notice may be about the program that the process ran before an exec. */
		if (((const struct notice *)record)->slot != process->state->slot)
			break;
		if (((const struct event *)record)->source == SOURCE_MAPPINGS)
			space_notice(process, record);
		else
			blocks_notice(tracker, process, record);
	}
}

static void handle_event(const struct event *event, size_t size G_GNUC_UNUSED, void *context)
{
	struct tracker *tracker = context;
	struct tracked *process = members_find(tracker, (pid_t)event->pid);

	if (event->type == EVENT_ALLOC || event->type == EVENT_FREE)
		blocks_handle(tracker, process, (const void *)event);
	else if (event->type >= EVENT_FORK && event->type <= EVENT_CANDIDATE)
		members_handle(tracker, (const void *)event);
	else if (process)
		handle_own_event(tracker, process, event);
}

void tracker_poll(struct tracker *tracker)
{
	drain_deliver(tracker->drain, handle_event, tracker);
	residence_measure_newcomers(tracker);
	for_each_tracked(process, tracker)
		if (process->image->stale && !process->exited_ns)
			members_refresh(tracker, process);
	blocks_enforce_limit(tracker);
}

static bool has_new_drops(struct tracker *tracker, enum drop drop)
{
	u64 before = tracker->handled_drops[drop];

	tracker->handled_drops[drop] = kernel_drops(tracker->context.kernel, drop);
	return tracker->handled_drops[drop] != before;
}

static void read_spaces_again(struct tracker *tracker)
{
	for_each_tracked(process, tracker) {
		if (process->exited_ns)
			continue;
		space_read(process);
		process->residence.needs_survey = true;
	}
}

/* Any hook may have been skipped, so processes, their code and their mappings are all read again.
 */
static void recover_skipped(struct tracker *tracker, u64 now_ns, bool force)
{
	if ((now_ns < tracker->reread_due_ns && !force) || !has_new_drops(tracker, DROP_SKIPPED))
		return;
	members_reconcile(tracker, true);
	for_each_tracked(process, tracker)
		process->space.has_gap = true;
	read_spaces_again(tracker);
	tracker->reread_due_ns = now_ns + REREAD_PACE * (monotonic_ns() - now_ns);
}

/* A lost free must not become a leak. */
void tracker_recover(struct tracker *tracker, u64 now_ns, bool force)
{
	if (has_new_drops(tracker, DROP_CONTROL))
		members_reconcile(tracker, true);
	recover_skipped(tracker, now_ns, force);
	if (has_new_drops(tracker, DROP_DRIVER)) {
		tracker_poll(tracker);
		for_each_tracked(process, tracker)
			blocks_forget_driver(process);
	}
	if ((now_ns < tracker->resync_due_ns && !force) || !has_new_drops(tracker, DROP_BULK))
		return;
	/* Everything older than the loss must be in before the map's answer replaces it. */
	tracker_poll(tracker);
	blocks_resynchronise(tracker, now_ns);
	read_spaces_again(tracker);
	tracker->scan_due_ns = MIN(tracker->scan_due_ns, now_ns);
	tracker->resync_due_ns = now_ns + RESYNC_PACE * (monotonic_ns() - now_ns);
}

static void drop_layers(struct tracker *tracker, u32 layers, const char *note)
{
	if (!(tracker->options.layers & layers))
		return;
	tracker->options.layers &= ~layers;
	g_ptr_array_add(tracker->notes, (void *)note);
	log_warning("%s", note);
}

static int open_kernel(struct tracker *tracker)
{
	struct tracker_options *options = &tracker->options;
	bool exact = !options->max_overhead_pct;
	struct features features;
	int error = features_probe(tracker->closer, &features);

	if (error)
		return error;
	if (!features.uprobes)
		drop_layers(tracker, UPROBE_LAYERS,
			    "uprobes cannot be attached here, so the heap, gpu, pinned and tensor "
			    "layers are off");
	if (!features.fault_tracepoints)
		drop_layers(tracker, LAYER_BIT(LAYER_PAGES),
			    "the kernel has no page-fault tracepoints, so the pages layer is off");
	if (!options->layers)
		return log_error(-EOPNOTSUPP,
				 "none of those layers works here; try `memleak-gpu doctor`");
	options->max_blocks = options->max_blocks ?: exact ? EXACT_MAX_BLOCKS : DEFAULT_MAX_BLOCKS;

	struct kernel_options wanted = {
		.uprobes = options->layers & UPROBE_LAYERS,
		.pages = tracker_has(tracker, LAYER_PAGES),
		.mappings = tracker_has(tracker, LAYER_MMAP),
		.follow_children = !options->target.no_children,
		.has_command = options->target.kind == TARGET_COMMAND,
		.report_candidates = options->target.kind > TARGET_COMMAND,
		.min_size_bytes = options->min_size_bytes,
		.max_size_bytes = options->max_size_bytes,
		.sample_rate = options->sample_rate,
		/* Room for the blocks that come before sampling sets in, and for the sampled ones.
		 */
		.max_blocks = MIN(MAX(options->max_blocks * 5ULL / 4, 1 << 18), UINT32_MAX),
		.ring_bytes = exact ? EXACT_RING_BYTES : RING_BYTES,
	};

	error = kernel_open(&wanted, &features, tracker->closer, &tracker->context.kernel);
	if (!error && (error = drain_open(tracker->context.kernel, &tracker->drain)))
		log_error(error, "cannot read events from the kernel: %s", g_strerror(-error));
	return error;
}

static void attach(struct tracker *tracker)
{
	const struct target_options *target = &tracker->options.target;

	if (target->kind == TARGET_COMMAND) {
		members_await_exec(tracker, target->pid);
	} else {
		/* The second pass finds the children of those that were not yet watched. */
		members_reconcile(tracker, false);
		members_reconcile(tracker, false);
	}
	for_each_tracked(process, tracker)
		if (process->governed)
			governor_settle(tracker->governor, process->governed);
	tracker_poll(tracker);
	if (target->kind == TARGET_COMMAND)
		governor_expect_command(tracker->governor);
	tracker->start_ns = monotonic_ns();
}

int tracker_open(const struct tracker_options *options, struct selector *selector,
		 struct catalog *catalog, struct holders *holders, struct tracker **out)
{
	struct tracker *tracker = g_new0(struct tracker, 1);

	tracker->options = *options;
	tracker->selector = selector;
	tracker->holders = holders;
	tracker->closer = closer_open();
	tracker->notes = g_ptr_array_new();
	tracker->processes = g_ptr_array_new();
	tracker->by_pid = g_hash_table_new(NULL, NULL);
	frames_open(&tracker->frames);
	int error = open_kernel(tracker);

	if (error) {
		tracker_close(tracker);
		return error;
	}
	struct kernel *kernel = tracker->context.kernel;
	struct plan_options planning = {kernel_features(kernel)->safe_return_probes,
					options->object, options->symbols_prefix};

	tracker->context.catalog = catalog;
	tracker->context.modules = modules_open(kernel, catalog, &planning);
	tracker->context.traces = traces_open(catalog);
	tracker->governor =
		governor_open(kernel, tracker->drain, tracker->closer, options->max_overhead_pct);
	tracker->cgroups = cgroups_open();
	tracker->gpus = gpus_open();
	attach(tracker);
	*out = tracker;
	return 0;
}

void tracker_close(struct tracker *tracker)
{
	if (!tracker)
		return;
	struct kernel *kernel = tracker->context.kernel;

	members_close(tracker);
	governor_close(tracker->governor);
	drain_close(tracker->drain);
	traces_close(tracker->context.traces);
	modules_close(tracker->context.modules);
	kernel_close(kernel);
	closer_close(tracker->closer);
	g_clear_pointer(&tracker->gpus, gpus_close);
	g_clear_pointer(&tracker->cgroups, cgroups_close);
	frames_close(&tracker->frames);
	g_queue_clear_full(&tracker->incidents, (GDestroyNotify)snapshot_unref);
	g_hash_table_unref(tracker->by_pid);
	g_ptr_array_unref(tracker->processes);
	g_ptr_array_unref(tracker->notes);
	g_free(tracker);
}

int tracker_fd(const struct tracker *tracker)
{
	return drain_fd(tracker->drain);
}

void tracker_suspend(struct tracker *tracker)
{
	tracker->suspended_at_ns = monotonic_ns();
	governor_suspend(tracker->governor);
}

void tracker_resume(struct tracker *tracker)
{
	tracker->suspended_ns += monotonic_ns() - tracker->suspended_at_ns;
	governor_resume(tracker->governor);
}

u64 tracker_command_signalled_ns(const struct tracker *tracker, int signal_number)
{
	const struct command_state *command = kernel_command(tracker->context.kernel);

	return __atomic_load_n(&command->signalled_ns[signal_number], __ATOMIC_RELAXED);
}

bool tracker_is_done(struct tracker *tracker)
{
	if (g_hash_table_size(tracker->by_pid))
		return false;
	if (tracker->options.target.kind > TARGET_COMMAND)
		return selector_is_gone(tracker->selector);
	/* A child whose fork is still in the ring is already in the map. */
	g_autoptr(GArray) watched = kernel_watched_pids(tracker->context.kernel);

	return !watched->len;
}
