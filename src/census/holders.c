/*
 * Decides which processes to search for growing containers and when, and runs the searches on a
 * thread.
 */
#include "census/holders.h"

#include "base/clock.h"
#include "base/log.h"
#include "census/holder_search.h"
#include "target/memory_read_cache.h"

#define MAX_SEARCHES 8
#define SCAN_CACHE_BYTES (16 * MIB)
#define POLL_CACHE_BYTES (1 * MIB)
/*
 * The first scans follow each other closely. Later the gap is twice the search's age, and at least
 * IDLE_PER_SCAN_CPU times the CPU time of a scan.
 */
#define QUICK_SCANS 3
#define FIRST_SCAN_GAP_S 1.5
#define MAX_SCAN_GAP_S 600.0
#define IDLE_PER_SCAN_CPU 50
#define IDLE_PER_POLL_CPU 100
#define POLLS_PER_AGE 60
#define MAX_POLL_GAP_S 10.0
/* A search is forgotten once its process has had no finding for this long. */
#define FORGET_AFTER_S 60.0

struct inquiry {
	pid_t pid;
	const struct cpython *python;
	u64 runtime_address;
	struct own_code *own;

	/* These fields are guarded by `holders.lock`. */
	int gone; /* also read without the lock, to cancel a scan */
	bool wanted, has_news;
	bool is_brief, was_brief; /* scans leave out the libraries' modules and classes */
	struct search_moment moment;
	/* The source line, layer and device whose memory `measured_bytes` is. */
	const struct frame *measured_line;
	enum layer measured_layer;
	s32 measured_device;
	s64 measured_bytes;
	struct holder_results *results;
	double started_s, next_scan_s, next_poll_s;
	u32 scan_count; /* zero starts the search afresh */

	/* Only the search thread uses this field while `holders.busy` points to this struct. */
	struct holder_search *search;
};

struct holders {
	GMutex lock;
	GCond wake;
	GThread *thread;       /* NULL until there is something to do */
	GHashTable *inquiries; /* by pid */
	/* The processes that have a new sample to search with; each entry holds a reference. */
	GQueue queue;
	const struct inquiry *busy;
	u32 search_count;
	bool closing;
};

static void forget_search(struct inquiry *inquiry)
{
	g_clear_pointer(&inquiry->search, holder_search_close);
	g_clear_pointer(&inquiry->results, holder_results_free);
}

static void clear_inquiry(void *inquiry)
{
	forget_search(inquiry);
	own_code_unref(((struct inquiry *)inquiry)->own);
}

static void unref_inquiry(void *inquiry)
{
	g_atomic_rc_box_release_full(inquiry, clear_inquiry);
}

static void drop_inquiry(void *data)
{
	struct inquiry *inquiry = data;

	g_atomic_int_set(&inquiry->gone, true);
	unref_inquiry(inquiry);
}

struct holders *holders_open(void)
{
	struct holders *holders = g_new0(struct holders, 1);

	g_mutex_init(&holders->lock);
	g_cond_init(&holders->wake);
	holders->inquiries = g_hash_table_new_full(NULL, NULL, NULL, drop_inquiry);
	return holders;
}

void holders_close(struct holders *holders)
{
	if (!holders)
		return;
	g_mutex_lock(&holders->lock);
	holders->closing = true;
	g_hash_table_destroy(holders->inquiries);
	g_cond_signal(&holders->wake);
	g_mutex_unlock(&holders->lock);
	if (holders->thread)
		g_thread_join(holders->thread);
	g_queue_clear_full(&holders->queue, unref_inquiry);
	g_cond_clear(&holders->wake);
	g_mutex_clear(&holders->lock);
	g_free(holders);
}

void holders_add_process(struct holders *holders, pid_t pid, const struct cpython *python, u64 bias,
			 const struct own_code *own)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&holders->lock);
	struct inquiry *inquiry = g_atomic_rc_box_new0(struct inquiry);

	inquiry->pid = pid;
	inquiry->python = python;
	inquiry->own = own_code_ref(own);
	inquiry->runtime_address = python->runtime_address + bias;
	g_hash_table_insert(holders->inquiries, GINT_TO_POINTER(pid), inquiry);
}

void holders_remove_process(struct holders *holders, pid_t pid)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&holders->lock);
	struct inquiry *inquiry = g_hash_table_lookup(holders->inquiries, GINT_TO_POINTER(pid));

	/* Results are kept for the report on the process's exit. */
	if (inquiry && inquiry->results)
		g_atomic_int_set(&inquiry->gone, true);
	else
		g_hash_table_remove(holders->inquiries, GINT_TO_POINTER(pid));
}

static double cpu_s(void)
{
	return (double)clock_ns(CLOCK_THREAD_CPUTIME_ID) / NS_PER_S;
}

static void scan(struct inquiry *inquiry, struct python_heap *heap, bool is_brief,
		 struct search_moment now)
{
	double start_s = cpu_s();
	struct python_scan found;

	python_scan_run(heap, is_brief, &inquiry->gone, &found);
	holder_search_compare(inquiry->search, heap, &found, now);
	log_debug("holder scan of pid %d: %" PRIu64 " objects, %u containers, %.3f s of CPU%s",
		  inquiry->pid, found.object_count, found.containers->len, cpu_s() - start_s,
		  found.partial ? ", stopped at a limit" : "");
	python_scan_clear(&found);
}

/* Runs one scan or poll, without the lock held. Returns NULL if the process has gone. */
static struct holder_results *look(struct inquiry *inquiry, bool is_scan, bool is_brief,
				   struct search_moment now)
{
	struct page_cache *cache =
		page_cache_open(inquiry->pid, is_scan ? SCAN_CACHE_BYTES : POLL_CACHE_BYTES);

	if (!cache)
		return NULL;
	struct python_heap heap =
		python_heap_open(&inquiry->python->layout, inquiry->runtime_address,
				 page_cache_resident(cache), page_cache_direct(cache));

	heap.own = inquiry->own;
	heap.root = is_scan ? root_open(inquiry->pid) : NULL;
	if (!inquiry->search)
		inquiry->search = holder_search_open();
	if (is_scan)
		scan(inquiry, &heap, is_brief, now);
	else
		holder_search_poll(inquiry->search, &heap, now);
	g_clear_pointer(&heap.root, root_unref);
	python_heap_close(&heap);
	page_cache_close(cache);
	return holder_search_results(inquiry->search);
}

/* `cost_s` is the CPU time that one such scan or poll of every searched process takes. */
static void schedule(struct inquiry *inquiry, bool was_scan, double now_s, double cost_s)
{
	if (!inquiry->scan_count)
		inquiry->started_s = now_s;
	double age_s = now_s - inquiry->started_s;

	if (!was_scan) {
		inquiry->next_poll_s = now_s + MAX(MIN(age_s / POLLS_PER_AGE, MAX_POLL_GAP_S),
						   cost_s * IDLE_PER_POLL_CPU);
		return;
	}
	bool has_answer = inquiry->results && inquiry->results->count;
	double gap_s = CLAMP(age_s * 2, FIRST_SCAN_GAP_S, MAX_SCAN_GAP_S);
	/* A first scan has nothing to compare with, so a second always follows soon. */
	bool is_quick =
		++inquiry->scan_count < QUICK_SCANS && (!has_answer || inquiry->scan_count == 1);

	inquiry->next_scan_s = now_s + MAX(gap_s, cost_s * (is_quick ? 2 : IDLE_PER_SCAN_CPU));
}

/* Called with the lock held. Releases it during the scan or poll. */
static void serve(struct holders *holders, struct inquiry *inquiry)
{
	struct search_moment now = inquiry->moment;
	bool is_brief = inquiry->is_brief;

	/* The libraries' containers have not been seen yet, so the quick scans start again. */
	if (inquiry->was_brief && !is_brief)
		inquiry->next_scan_s = inquiry->scan_count = 0;
	inquiry->was_brief = is_brief;
	bool is_scan = now.time_s >= inquiry->next_scan_s;
	double start_s = cpu_s();

	inquiry->has_news = false;
	if (inquiry->gone || !inquiry->wanted || (!is_scan && now.time_s < inquiry->next_poll_s))
		return;
	holders->busy = inquiry;
	g_mutex_unlock(&holders->lock);
	struct holder_results *results = look(inquiry, is_scan, is_brief, now);

	g_mutex_lock(&holders->lock);
	holders->busy = NULL;
	if (results && !inquiry->gone) {
		holder_results_free(inquiry->results);
		inquiry->results = g_steal_pointer(&results);
	}
	holder_results_free(results);
	schedule(inquiry, is_scan, now.time_s, (cpu_s() - start_s) * holders->search_count);
}

static void *run(void *data)
{
	struct holders *holders = data;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&holders->lock);

	while (!holders->closing) {
		struct inquiry *inquiry = g_queue_pop_head(&holders->queue);

		if (!inquiry) {
			g_cond_wait(&holders->wake, &holders->lock);
			continue;
		}
		serve(holders, inquiry);
		unref_inquiry(inquiry);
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

/*
 * Returns the bytes that the source line of `stack` holds in the finding's layer. With no `stack`,
 * returns the bytes of the whole process, or of its GPU.
 */
static s64 measure(const struct snapshot *snapshot, const struct finding *finding,
		   const struct stack *stack)
{
	const struct process *process = snapshot_process(snapshot, finding->pid);
	s64 bytes = 0;

	if (!stack && finding->device != UNKNOWN)
		return device_floor_of(snapshot, finding);
	if (!stack && process)
		return process_host_bytes(process);
	array_for_each(const struct row, row, snapshot->rows)
		if (stack && row->pid == finding->pid && row->layer == finding->layer &&
		    row->stack->lead == stack->lead && !row->windowed)
			bytes += row->bytes;
	return bytes;
}

/*
 * Records the finding's current size. If the search switches to another finding of the process, the
 * recorded size continues from its last value instead of jumping.
 */
static void note_moment(struct inquiry *inquiry, const struct snapshot *snapshot,
			const struct finding *finding)
{
	bool is_leak = finding->kind != FINDING_FRAGMENTATION;
	const struct stack *stack = is_leak ? finding->stack : NULL;
	s64 bytes = measure(snapshot, finding, stack);

	/*
	 * Fall back to the whole process if the source line shows too few bytes. A line found by
	 * brief allocator tracing may not be the one that touched the pages.
	 */
	if (stack && (!bytes || (finding->layer == LAYER_PAGES && bytes < finding->bytes / 2))) {
		stack = NULL;
		bytes = measure(snapshot, finding, NULL);
	}
	const struct frame *line = stack ? stack->lead : NULL;
	bool is_same = line == inquiry->measured_line &&
		       (!line || finding->layer == inquiry->measured_layer);

	if (is_same && finding->device == inquiry->measured_device)
		inquiry->moment.bytes += bytes - inquiry->measured_bytes;
	inquiry->moment.time_s = snapshot->elapsed_s;
	inquiry->moment.is_leak = is_leak;
	inquiry->measured_line = line;
	inquiry->measured_layer = finding->layer;
	inquiry->measured_device = finding->device;
	inquiry->measured_bytes = bytes;
}

static void request(struct holders *holders, struct inquiry *inquiry)
{
	if (inquiry->has_news)
		return;
	if (!holders->thread)
		holders->thread = g_thread_try_new("holders", run, holders, NULL);
	inquiry->has_news = true;
	g_queue_push_tail(&holders->queue, g_atomic_rc_box_acquire(inquiry));
	g_cond_signal(&holders->wake);
}

static void publish(const struct inquiry *inquiry, struct snapshot *snapshot)
{
	const struct holder_results *results = inquiry->results;

	for (u32 i = 0; i < results->count; i++) {
		struct holder holder = results->holders[i];

		holder.pid = inquiry->pid;
		snapshot_add_holder(snapshot, &holder);
	}
	if (results->partial)
		snapshot_note(snapshot,
			      "pid %d has too many Python objects to search them all for holders",
			      inquiry->pid);
}

/* Returns whether to remove the inquiry. */
static gboolean remove_old_searches(void *pid G_GNUC_UNUSED, void *data, void *context)
{
	struct inquiry *inquiry = data;
	const struct snapshot *snapshot = ((void **)context)[0];
	const struct holders *holders = ((void **)context)[1];

	inquiry->wanted = false;
	if (inquiry->gone) {
		const struct process *process = snapshot_process(snapshot, inquiry->pid);

		return !process || !process->exited;
	}
	if (inquiry != holders->busy && inquiry->scan_count &&
	    snapshot->elapsed_s - inquiry->moment.time_s > FORGET_AFTER_S) {
		forget_search(inquiry);
		inquiry->scan_count = 0;
		inquiry->next_scan_s = inquiry->next_poll_s = 0;
	}
	return false;
}

void holders_describe(struct holders *holders, struct snapshot *sample)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&holders->lock);

	array_for_each(struct process, process, sample->processes) {
		const struct inquiry *inquiry =
			g_hash_table_lookup(holders->inquiries, GINT_TO_POINTER(process->pid));

		if (!inquiry || !inquiry->results)
			continue;
		if (inquiry->wanted)
			publish(inquiry, sample);
		if (inquiry->results->partial)
			continue;
		process->fruitless_search_s = inquiry->results->fruitless_s;
		process->saw_light_container = inquiry->results->saw_light;
	}
}

/* Requests a search in the process of each finding. Returns false once MAX_SEARCHES is reached. */
static bool seek_for(struct holders *holders, const struct snapshot *snapshot,
		     const GArray *findings)
{
	array_for_each(const struct finding, finding, findings) {
		struct inquiry *inquiry =
			g_hash_table_lookup(holders->inquiries, GINT_TO_POINTER(finding->pid));
		const struct process *process = snapshot_process(snapshot, finding->pid);

		if (!inquiry || inquiry->wanted || !finding_wants_holder(finding) ||
		    finding->is_duplicate || (process && process->on_standby))
			continue;
		if (holders->search_count == MAX_SEARCHES)
			return false;
		holders->search_count++;
		inquiry->wanted = true;
		inquiry->is_brief = process && process->seeks_briefly;
		note_moment(inquiry, snapshot, finding);
		request(holders, inquiry);
	}
	return true;
}

void holders_update(struct holders *holders, struct snapshot *snapshot)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&holders->lock);

	g_hash_table_foreach_remove(holders->inquiries, remove_old_searches,
				    (void *[]){snapshot, holders});
	holders->search_count = 0;
	if (seek_for(holders, snapshot, snapshot->findings))
		seek_for(holders, snapshot, snapshot->early_growths);
	else
		snapshot_note(
			snapshot,
			"only the first %d Python processes that grow are searched for holders",
			MAX_SEARCHES);
}
