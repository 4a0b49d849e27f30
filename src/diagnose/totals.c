/* Keeps histories of the kernel's and the GPUs' counters, and of pages copied after a fork. */
#include "diagnose/totals.h"

static void add_known(struct history *history, double now_s, s64 bytes)
{
	if (bytes != UNKNOWN)
		history_add(history, now_s, bytes, bytes);
}

static double known_or(s64 bytes, s64 other_bytes)
{
	return (double)(bytes == UNKNOWN ? other_bytes : bytes);
}

/*
 * A minimum that is read from the framework's counters is exact, so smaller growth counts in it
 * than in a size that a probe last reported.
 */
static void observe_tensors(struct device_state *device, double now_s)
{
	const struct gpu_account *account = &device->account;
	double high_bytes = known_or(account->tensor_high_bytes, account->tensor_bytes);
	double spare_bytes = (double)(account->tensor_bytes + account->cached_bytes) - high_bytes -
			     known_or(account->private_pool_bytes, 0);

	device_floor_add(&device->tensors, now_s, account->step_s,
			 known_or(account->tensor_floor_bytes, account->tensor_bytes), high_bytes,
			 account->tensor_floor_bytes == UNKNOWN ? LEAST_TOTAL_RISE_BYTES
								: LEAST_RISE_BYTES);
	if (account->cached_bytes != UNKNOWN)
		trend_add(&device->spare, now_s, spare_bytes, spare_bytes, LEAST_CACHED_BYTES);
}

static bool has_account(const struct snapshot *sample, pid_t pid, s32 device)
{
	array_for_each(const struct gpu_account, account, sample->gpu_accounts)
		if (account->pid == pid && account->device == device)
			return true;
	return false;
}

/*
 * Once a GPU's number becomes known, it appears as a new device. The old entry is dropped, or its
 * trend would stay rising for ever.
 */
static void drop_departed_devices(struct subject *subject, const struct snapshot *sample)
{
	for (u32 i = subject->devices->len; i-- > 0;) {
		const struct gpu_account *last =
			&g_array_index(subject->devices, struct device_state, i).account;

		if (!has_account(sample, last->pid, last->device))
			g_array_remove_index(subject->devices, i);
	}
}

static void observe_device(const struct groups *groups, const struct snapshot *sample,
			   const struct gpu_account *account)
{
	struct subject *subject = groups_subject(groups, account->pid);

	if (!subject)
		return;
	if (!subject_device(subject, account->device)) {
		struct device_state fresh = {.account = *account};

		drop_departed_devices(subject, sample);
		g_array_append_val(subject->devices, fresh);
	}

	struct device_state *device = subject_device(subject, account->device);

	device->account = *account;
	device->account.allocator = NULL;
	device->framework = framework_named(account->allocator);
	if (account->tensor_bytes != UNKNOWN)
		observe_tensors(device, groups->now_s);
	s64 driver_bytes = groups->no_probes ? account->rest_bytes : account->driver_bytes;

	if (driver_bytes != UNKNOWN)
		device_floor_add(&device->driver, groups->now_s, account->step_s,
				 known_or(account->driver_floor_bytes, driver_bytes),
				 (double)driver_bytes, LEAST_TOTAL_RISE_BYTES);
	add_known(&device->managed, groups->now_s, account->managed_bytes);
	/*
	 * If NVML's totals have stopped coming, their stale history would contradict all later
	 * growth.
	 */
	if (account->nvml_bytes == UNKNOWN && !subject->process.exited)
		history_clear(&device->nvml);
	add_known(&device->nvml, groups->now_s, account->nvml_bytes);
}

static s64 total_bytes(const struct groups *groups, struct subject *subject, enum layer layer,
		       enum role role)
{
	const struct group *total = subject_total(groups, subject, layer, role);

	return total ? total->bytes : 0;
}

/*
 * Estimates when `gain_bytes` of pages became resident, since a scan may find them much later. The
 * estimate is the time when the process last gained about that much.
 */
static double arrival_s(const struct subject *subject, double gain_bytes, double now_s)
{
	const struct history *history = &subject->unshared.history;

	if (subject->devices->len || !history->count)
		return now_s;
	return level_since_s(history, history_latest(history), gain_bytes / MINORITY_PARTS);
}

/*
 * Whether the main loop runs inside an import. Real importing moves from module to module, so one
 * stack that keeps growing is a loop.
 */
static bool loops_in_import(const struct subject *subject, double now_s)
{
	for (const struct group *group = subject->judged; group; group = group->next_judged)
		if (group->key.scope == SCOPE_STACK && group->phase == PHASE_IMPORTING &&
		    group->trend && group->trend->rising &&
		    now_s - group->trend->since_s > FIRST_VERDICT_S &&
		    !stack_is_in_importer(group->stack))
			return true;
	return false;
}

/*
 * If `bytes` is well above `*most_bytes`, records that start-up was still going on, at `latest_s`
 * at the latest.
 */
static void note_start_up(struct subject *subject, s64 bytes, s64 *most_bytes, double latest_s)
{
	struct phase_sums *sums = &subject->phases;
	double gain_bytes = (double)(bytes - *most_bytes);
	double named_gain_bytes = (double)sums->named_bytes - history_latest(&sums->named);

	if (gain_bytes >= MAX(LEAST_RISE_BYTES, named_gain_bytes / MINORITY_PARTS))
		sums->start_up_s = MAX(sums->start_up_s,
				       MIN(arrival_s(subject, gain_bytes, latest_s), latest_s));
	*most_bytes = MAX(*most_bytes, bytes);
}

static void observe_phases(struct subject *subject, double now_s)
{
	const struct process *process = &subject->process;
	struct phase_sums *sums = &subject->phases;
	bool has_new_modules = process->module_count > sums->module_count;

	if (!sums->runs_in_import && loops_in_import(subject, now_s)) {
		sums->runs_in_import = true;
		sums->start_up_s = 0;
		sums->importing_bytes = sums->most_importing_bytes = 0;
	}
	if (has_new_modules || !process->module_count)
		sums->imported_s = now_s;
	/* A page whose fault went unseen takes its neighbour's stack, which may be an old import's.
	 */
	note_start_up(subject, sums->importing_bytes, &sums->most_importing_bytes,
		      sums->imported_s);
	note_start_up(subject, sums->starting_bytes, &sums->most_starting_bytes, now_s);
	/* With no stacks, the sign of an import is more mapped code, or more modules. */
	if (sums->code_bytes &&
	    (process->code_bytes > sums->code_bytes || (sums->module_count && has_new_modules)))
		sums->start_up_s = now_s;
	sums->module_count = MAX(sums->module_count, process->module_count);
	sums->code_bytes = process->code_bytes;
	add_known(&sums->named, now_s, sums->named_bytes);
	add_known(&sums->compiling, now_s, sums->compiling_bytes);
}

static void observe_totals(const struct groups *groups, struct subject *subject)
{
	const struct process *process = &subject->process;
	/*
	 * Leave out file pages: they can also become resident with no fault, as when a census reads
	 * a library's constants.
	 */
	s64 unshared_bytes = process->private_rss_bytes
				     ?: process->rss_bytes - total_bytes(groups, subject,
									 LAYER_PAGES, ROLE_FILE);

	if (process->exited)
		return;
	add_known(&subject->threads, groups->now_s, process->threads);
	if (process->resident_bytes > 0)
		trend_add(&subject->resident, groups->now_s, process->resident_bytes,
			  process->resident_bytes, LEAST_TOTAL_RISE_BYTES);
	if (process->rss_bytes > 0)
		trend_add(&subject->unshared, groups->now_s, unshared_bytes, unshared_bytes,
			  LEAST_TOTAL_RISE_BYTES);
	observe_phases(subject, groups->now_s);
	if (process->layers[LAYER_MMAP].mode == MODE_WINDOWED)
		history_clear(&subject->mapped);
	else if (groups->layers & LAYER_BIT(LAYER_MMAP))
		add_known(&subject->mapped, groups->now_s,
			  total_bytes(groups, subject, LAYER_MMAP, ROLE_LIVE) +
				  total_bytes(groups, subject, LAYER_MMAP, ROLE_BACKING));
}

static void begin_family(const struct groups *groups G_GNUC_UNUSED, struct subject *subject)
{
	struct copiers *family = &subject->family;

	family->resident_bytes = MAX(subject->process.resident_bytes, 0);
	family->copied_bytes = family->largest_bytes = 0;
	family->largest = NULL;
	family->children = family->copiers = 0;
	subject->sibling_group.bytes = 0;
}

static void join_parent(const struct groups *groups, struct subject *subject)
{
	struct subject *parent = groups_subject(groups, subject->process.parent_pid);

	if (!parent || subject->process.exited)
		return;
	parent->family.children++;
	parent->family.has_forked = true;
	parent->family.resident_bytes += MAX(subject->process.resident_bytes, 0);
}

static void join_sibling_group(const struct groups *groups, struct subject *subject)
{
	struct subject *parent = groups_subject(groups, subject->process.parent_pid);

	if (parent && !subject->process.exited)
		parent->sibling_group.bytes += subject->process.resident_bytes == UNKNOWN
						       ? subject->process.rss_bytes
						       : subject->family.resident_bytes;
}

static void finish_sibling_group(const struct groups *groups, struct subject *subject)
{
	struct sibling_group *sibling_group = &subject->sibling_group;

	if (!subject->family.has_forked || subject->process.exited)
		return;
	trend_add(&sibling_group->count, groups->now_s, subject->family.children,
		  subject->family.children, LEAST_NEWCOMERS);
	add_known(&sibling_group->resident, groups->now_s, sibling_group->bytes);
}

static const struct group *largest_line(const struct group *total)
{
	const struct group *largest = total;

	for (struct group *group = total->key.subject->judged; group; group = group->next_judged)
		if (group->parent == total && (largest == total || group->bytes > largest->bytes))
			largest = group;
	return largest;
}

/* A parent's copy-on-write pages cost extra memory only while a child holds the originals. */
static void count_copies(const struct groups *groups, struct subject *subject)
{
	const struct group *total = subject_total(groups, subject, LAYER_PAGES, ROLE_COPIED);
	struct subject *parent = groups_subject(groups, subject->process.parent_pid);
	struct copiers *own = &subject->family;
	struct copiers *family = own->has_forked || !parent ? own : &parent->family;

	if (!total)
		return;
	if (own->has_forked && !own->children)
		own->stale_bytes = total->bytes;

	s64 bytes = total->bytes - own->stale_bytes;

	if (bytes < LEAST_RISE_BYTES)
		return;
	family->copied_bytes += bytes;
	family->copiers++;
	if (bytes > family->largest_bytes) {
		family->largest_bytes = bytes;
		family->largest = total;
	}
}

static void finish_family(const struct groups *groups, struct subject *subject)
{
	struct copiers *family = &subject->family;

	if (subject->process.resident_bytes > 0)
		family->lowest_resident_bytes =
			MIN(family->lowest_resident_bytes, family->resident_bytes);
	if (!family->copied_bytes && !family->copied.count)
		return;
	/* A write fault on a page that nobody else holds any more copies nothing. */
	if (family->resident_bytes - family->copied_bytes / MINORITY_PARTS <
	    family->lowest_resident_bytes)
		family->copied_bytes = 0;
	if (family->copied_bytes &&
	    (double)family->copied_bytes >=
		    history_high_since(&family->copied, groups->now_s - RECENT_S, 0) /
			    MAJORITY_PARTS) {
		stack_replace(&family->stack, largest_line(family->largest)->stack);
		family->pid = family->largest->key.subject->process.pid;
		family->workers = family->copiers;
	}
	add_known(&family->copied, groups->now_s, family->copied_bytes);
}

static void for_each_subject(const struct groups *groups,
			     void (*visit)(const struct groups *, struct subject *))
{
	struct subject *subject;
	GHashTableIter iter;

	g_hash_table_iter_init(&iter, groups->subjects);
	while (g_hash_table_iter_next(&iter, NULL, (void **)&subject))
		visit(groups, subject);
}

void totals_observe(struct groups *groups, const struct snapshot *sample)
{
	if (sample->account.committed_bytes > 0)
		add_known(&groups->committed, groups->now_s, sample->account.committed_bytes);
	array_for_each(const struct gpu_account, account, sample->gpu_accounts)
		observe_device(groups, sample, account);
	for_each_subject(groups, observe_totals);
	for_each_subject(groups, begin_family);
	for_each_subject(groups, join_parent);
	for_each_subject(groups, join_sibling_group);
	for_each_subject(groups, finish_sibling_group);
	for_each_subject(groups, count_copies);
	for_each_subject(groups, finish_family);
}
