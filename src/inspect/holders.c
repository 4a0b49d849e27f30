/* Which processes to search and when, and the thread that does it. */
#include "inspect/holders.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "inspect/holder_search.h"
#include "inspect/page_cache.h"

#define MAX_SEARCHES 8
#define SCAN_CACHE_BYTES (16 * MIB)
#define POLL_CACHE_BYTES (1 * MIB)
/* The first scans follow each other closely. Then the gap doubles, and is paid for by idling. */
#define QUICK_SCANS 3
#define FIRST_SCAN_GAP_S 1.5
#define MAX_SCAN_GAP_S 600.0
#define IDLE_PER_SCAN_CPU 50
#define IDLE_PER_POLL_CPU 100
#define POLLS_PER_AGE 60
#define MAX_POLL_GAP_S 10.0
/* A finding may lapse for this long before its search is forgotten. */
#define FORGET_AFTER_S 60.0

struct subject {
	pid_t pid;
	const struct cpython *python;
	u64 runtime_address;

	/* Under the lock. */
	int gone; /* also read without it, to cancel a scan */
	bool wanted, has_news;
	struct search_moment moment;
	const struct stack *measured_stack; /* with layer and device, what `measured_bytes` is of */
	enum layer measured_layer;
	s32 measured_device;
	s64 measured_bytes;
	struct holder_results *results;
	double started_s, next_scan_s, next_poll_s;
	u32 scan_count; /* zero starts the search afresh */

	struct holder_search *search; /* the thread's, while it is `busy` with this subject */
};

struct holders {
	GMutex lock;
	GCond wake;
	GThread *thread;      /* NULL until there is something to do */
	GHashTable *subjects; /* by pid */
	GQueue queue;         /* subjects that have news, each with a reference */
	const struct subject *busy;
	u32 search_count;
	bool closing;
};

static void clear_subject(void *data)
{
	struct subject *subject = data;

	holder_search_close(subject->search);
	holder_results_free(subject->results);
}

static void unref_subject(void *subject)
{
	g_atomic_rc_box_release_full(subject, clear_subject);
}

static void drop_subject(void *data)
{
	struct subject *subject = data;

	g_atomic_int_set(&subject->gone, true);
	unref_subject(subject);
}

struct holders *holders_open(void)
{
	struct holders *holders = g_new0(struct holders, 1);

	g_mutex_init(&holders->lock);
	g_cond_init(&holders->wake);
	holders->subjects = g_hash_table_new_full(NULL, NULL, NULL, drop_subject);
	return holders;
}

void holders_close(struct holders *holders)
{
	if (!holders)
		return;
	g_mutex_lock(&holders->lock);
	holders->closing = true;
	g_hash_table_destroy(holders->subjects);
	g_cond_signal(&holders->wake);
	g_mutex_unlock(&holders->lock);
	if (holders->thread)
		g_thread_join(holders->thread);
	g_queue_clear_full(&holders->queue, unref_subject);
	g_cond_clear(&holders->wake);
	g_mutex_clear(&holders->lock);
	g_free(holders);
}

void holders_add_process(struct holders *holders, pid_t pid, const struct cpython *python, u64 bias)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&holders->lock);
	struct subject *subject = g_atomic_rc_box_new0(struct subject);

	subject->pid = pid;
	subject->python = python;
	subject->runtime_address = python->runtime_address + bias;
	g_hash_table_insert(holders->subjects, GINT_TO_POINTER(pid), subject);
}

void holders_remove_process(struct holders *holders, pid_t pid)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&holders->lock);
	struct subject *subject = g_hash_table_lookup(holders->subjects, GINT_TO_POINTER(pid));

	/* What was found stays for the report on the process's end. */
	if (subject && subject->results)
		g_atomic_int_set(&subject->gone, true);
	else
		g_hash_table_remove(holders->subjects, GINT_TO_POINTER(pid));
}

static double cpu_s(void)
{
	return (double)clock_ns(CLOCK_THREAD_CPUTIME_ID) / NS_PER_S;
}

static void scan(struct subject *subject, struct python_heap *heap, struct search_moment now)
{
	double start_s = cpu_s();
	struct python_scan found;

	python_scan_run(heap, &subject->gone, &found);
	holder_search_compare(subject->search, heap, &found, now);
	log_debug("holder scan of pid %d: %" PRIu64 " objects, %u containers, %.3f s of CPU%s",
		  subject->pid, found.object_count, found.containers->len, cpu_s() - start_s,
		  found.partial ? ", stopped at a limit" : "");
	python_scan_clear(&found);
}

/* Runs without the lock. NULL if the process has gone. */
static struct holder_results *look(struct subject *subject, bool is_scan, struct search_moment now)
{
	struct page_cache *cache =
		page_cache_open(subject->pid, is_scan ? SCAN_CACHE_BYTES : POLL_CACHE_BYTES);

	if (!cache)
		return NULL;
	struct python_heap heap =
		python_heap_open(&subject->python->layout, subject->runtime_address,
				 page_cache_resident(cache), page_cache_direct(cache));

	if (!subject->search)
		subject->search = holder_search_open();
	if (is_scan)
		scan(subject, &heap, now);
	else
		holder_search_poll(subject->search, &heap, now);
	python_heap_close(&heap);
	page_cache_close(cache);
	return holder_search_results(subject->search);
}

/* `cost_s` is the CPU time that a round of such looks takes, over all searches. */
static void schedule(struct subject *subject, bool was_scan, double now_s, double cost_s)
{
	if (!subject->scan_count)
		subject->started_s = now_s;
	double age_s = now_s - subject->started_s;

	if (!was_scan) {
		subject->next_poll_s = now_s + MAX(MIN(age_s / POLLS_PER_AGE, MAX_POLL_GAP_S),
						   cost_s * IDLE_PER_POLL_CPU);
		return;
	}
	bool has_answer = subject->results && subject->results->count;
	double gap_s = CLAMP(age_s * 2, FIRST_SCAN_GAP_S, MAX_SCAN_GAP_S);
	bool is_quick = ++subject->scan_count < QUICK_SCANS && !has_answer;

	subject->next_scan_s = now_s + MAX(gap_s, cost_s * (is_quick ? 2 : IDLE_PER_SCAN_CPU));
}

/* Called with the lock, which it gives up meanwhile. */
static void serve(struct holders *holders, struct subject *subject)
{
	struct search_moment now = subject->moment;
	bool is_scan = now.time_s >= subject->next_scan_s;
	double start_s = cpu_s();

	subject->has_news = false;
	if (subject->gone || !subject->wanted || (!is_scan && now.time_s < subject->next_poll_s))
		return;
	holders->busy = subject;
	g_mutex_unlock(&holders->lock);
	struct holder_results *results = look(subject, is_scan, now);

	g_mutex_lock(&holders->lock);
	holders->busy = NULL;
	if (results && !subject->gone) {
		holder_results_free(subject->results);
		subject->results = g_steal_pointer(&results);
	}
	holder_results_free(results);
	schedule(subject, is_scan, now.time_s, (cpu_s() - start_s) * holders->search_count);
}

static void *run(void *data)
{
	struct holders *holders = data;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&holders->lock);

	while (!holders->closing) {
		struct subject *subject = g_queue_pop_head(&holders->queue);

		if (!subject) {
			g_cond_wait(&holders->wake, &holders->lock);
			continue;
		}
		serve(holders, subject);
		unref_subject(subject);
	}
	return NULL;
}

static s64 device_floor_of(const struct snapshot *snapshot, const struct finding *finding)
{
	array_for_each(const struct gpu_account, account, snapshot->gpu_accounts) {
		if (account->pid != finding->pid || account->device != finding->device)
			continue;
		if (finding->layer == LAYER_GPU)
			return account->driver_floor_bytes;
		return account->tensor_floor_bytes == UNKNOWN ? account->tensor_bytes
							      : account->tensor_floor_bytes;
	}
	return 0;
}

/* What a line holds in the finding's layer. Without a line: all of the process, or of its GPU. */
static s64 measure(const struct snapshot *snapshot, const struct finding *finding,
		   const struct stack *stack)
{
	const struct process *process = snapshot_process(snapshot, finding->pid);
	s64 bytes = 0;

	if (!stack && finding->device != UNKNOWN)
		return device_floor_of(snapshot, finding);
	if (!stack && process)
		return process->resident_bytes == UNKNOWN ? process->rss_bytes
							  : process->resident_bytes;
	array_for_each(const struct row, row, snapshot->rows)
		if (stack && row->pid == finding->pid && row->layer == finding->layer &&
		    row->stack->lead == stack->lead && !row->windowed)
			bytes += row->bytes;
	return bytes;
}

/* When another finding comes first, the series goes on from where it was, without a jump. */
static void note_moment(struct subject *subject, const struct snapshot *snapshot,
			const struct finding *finding)
{
	bool is_leak = finding->kind == FINDING_LEAK;
	const struct stack *stack = is_leak ? finding->stack : NULL;
	s64 bytes = measure(snapshot, finding, stack);

	/* A line that windows have named need not have touched the pages that it holds. */
	if (stack && (!bytes || (finding->layer == LAYER_PAGES && bytes < finding->bytes / 2))) {
		stack = NULL;
		bytes = measure(snapshot, finding, NULL);
	}
	const struct stack *before = subject->measured_stack;
	bool is_same = stack && before ? stack->lead == before->lead &&
						 finding->layer == subject->measured_layer
				       : stack == before;

	if (is_same && finding->device == subject->measured_device)
		subject->moment.bytes += bytes - subject->measured_bytes;
	subject->moment.time_s = snapshot->elapsed_s;
	subject->moment.is_leak = is_leak;
	subject->measured_stack = stack;
	subject->measured_layer = finding->layer;
	subject->measured_device = finding->device;
	subject->measured_bytes = bytes;
}

static void request(struct holders *holders, struct subject *subject)
{
	if (subject->has_news)
		return;
	if (!holders->thread)
		holders->thread = g_thread_try_new("holders", run, holders, NULL);
	subject->has_news = true;
	g_queue_push_tail(&holders->queue, g_atomic_rc_box_acquire(subject));
	g_cond_signal(&holders->wake);
}

static void publish(const struct subject *subject, struct snapshot *snapshot,
		    struct finding *finding)
{
	const struct holder_results *results = subject->results;

	for (u32 i = 0; i < results->count; i++) {
		struct holder holder = results->holders[i];

		holder.pid = subject->pid;
		holder.name = snapshot_string(snapshot, holder.name);
		holder.type = snapshot_string(snapshot, holder.type);
		holder.item_types = snapshot_string(snapshot, holder.item_types);
		g_array_append_val(snapshot->holders, holder);
	}
	if (results->partial)
		snapshot_note(snapshot,
			      "pid %d has too many Python objects to search them all for holders",
			      subject->pid);
	else if (results->fruitless_s > 0 && finding->kind == FINDING_LEAK)
		finding->evidence = snapshot_printf(
			snapshot,
			"%s%sNo Python container%s kept growing in %s of looking, so the holder is "
			"probably native: go by the stack.",
			finding->evidence ?: "", finding->evidence ? " " : "",
			results->saw_light ? " with large enough items" : "",
			format_duration(results->fruitless_s).text);
}

/* Returns whether to remove the subject. */
static gboolean tidy(void *pid G_GNUC_UNUSED, void *data, void *context)
{
	struct subject *subject = data;
	const struct snapshot *snapshot = ((void **)context)[0];
	const struct holders *holders = ((void **)context)[1];

	subject->wanted = false;
	if (subject->gone) {
		const struct process *process = snapshot_process(snapshot, subject->pid);

		return !process || !process->exited;
	}
	if (subject != holders->busy && subject->scan_count &&
	    snapshot->elapsed_s - subject->moment.time_s > FORGET_AFTER_S) {
		clear_subject(subject);
		subject->search = NULL;
		subject->results = NULL;
		subject->scan_count = 0;
		subject->next_scan_s = subject->next_poll_s = 0;
	}
	return false;
}

void holders_update(struct holders *holders, struct snapshot *snapshot)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&holders->lock);

	g_hash_table_foreach_remove(holders->subjects, tidy, (void *[]){snapshot, holders});
	holders->search_count = 0;
	array_for_each(struct finding, finding, snapshot->findings) {
		struct subject *subject =
			g_hash_table_lookup(holders->subjects, GINT_TO_POINTER(finding->pid));

		if (!subject || subject->wanted ||
		    (finding->kind != FINDING_LEAK && finding->kind != FINDING_FRAGMENTATION))
			continue;
		if (holders->search_count == MAX_SEARCHES) {
			snapshot_note(snapshot,
				      "holders are sought only in the first %d Python processes "
				      "that grow",
				      MAX_SEARCHES);
			break;
		}
		holders->search_count++;
		subject->wanted = true;
		note_moment(subject, snapshot, finding);
		request(holders, subject);
		if (subject->results)
			publish(subject, snapshot, finding);
	}
}
