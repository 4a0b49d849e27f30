/* Decides when an allocator's counters are read and when its blocks are listed. */
#include "runtime/allocator_poller.h"

#include "base/clock.h"
#include "model/snapshot.h"

/*
 * Seconds between readings: for a busy job, one near its lowest usage of a step, and an idle one.
 */
#define BUSY_POLL_S 0.005
#define TROUGH_POLL_S 0.001
#define IDLE_POLL_S 0.05
#define IDLE_AFTER_S 2.0
/*
 * Distances from a step's lowest usage, as fractions of the range from there to its peak. Counters
 * are read more often within NEAR_TROUGH_SHARE, and blocks are listed within AT_TROUGH_SHARE.
 */
#define NEAR_TROUGH_SHARE (1.0 / 8)
#define AT_TROUGH_SHARE (1.0 / 64)
/* Listing blocks for reports takes at most 1/LISTING_PACE of the time, over all allocators. */
#define LISTING_PACE 200
/*
 * Listing blocks may take up to 1/URGENT_LISTING_PACE of the time in two cases: the job is idle, so
 * one list is enough, or the list is needed to find which block sizes grow.
 */
#define URGENT_LISTING_PACE 20
#define SEEKING_LISTING_GAP_S 0.25
#define KNOWN_PILE_LISTING_GAP_S 5.0
/*
 * A job may be stopped in the middle of an update, so one failed listing does not prove that the
 * allocator's layout is unsupported.
 */
#define UNLISTABLE_AFTER_FAILURES 3

struct allocator_poller {
	GMutex lock;
	GCond wake;
	GPtrArray *readers;
	GThread *thread;
	bool stopping;
};

/* Reference counted, because the poller thread may be using a reader when it is closed. */
struct allocator_reader {
	struct allocator_poller *allocator_poller;
	struct remote memory;
	struct torch_device torch; /* all zeros for BFC */
	struct bfc_allocator bfc;

	/* Only the poller thread uses these. */
	double poll_due_s, trough_listing_due_s;
	/* Only the caller of allocator_reader_read() uses these. */
	struct cache_listing listing, exact_listing;
	double listed_s, listing_cost_s;
	u32 failed_listings;

	GMutex lock; /* protects the fields below */
	struct step_timing step_timing;
	struct growing_sizes growing_sizes;
	double rise_bytes_per_s;
	s64 failures; /* the last known count of failed allocations, or UNKNOWN */
	struct cache_counters failed;
	u64 failed_ns;
};

static double clock_s(void)
{
	return (double)monotonic_ns() / NS_PER_S;
}

static void allocator_reader_clear(void *data)
{
	struct allocator_reader *allocator_reader = data;

	remote_close(&allocator_reader->memory);
	cache_listing_clear(&allocator_reader->listing);
	cache_listing_clear(&allocator_reader->exact_listing);
	step_timing_clear(&allocator_reader->step_timing);
	growing_sizes_clear(&allocator_reader->growing_sizes);
	g_mutex_clear(&allocator_reader->lock);
}

static void allocator_reader_unref(void *allocator_reader)
{
	g_atomic_rc_box_release_full(allocator_reader, allocator_reader_clear);
}

/* The caller must hold `allocator_reader->lock`. An inconsistent reading is dropped. */
static bool poll_counters(struct allocator_reader *allocator_reader)
{
	struct cache_counters counters;
	bool is_read = allocator_reader->torch.address
			       ? torch_read_counters(&allocator_reader->memory,
						     &allocator_reader->torch, &counters)
			       : bfc_read_counters(&allocator_reader->memory,
						   &allocator_reader->bfc, &counters);

	if (!is_read)
		return false;
	step_timing_add(&allocator_reader->step_timing, clock_s(), &counters);
	if (allocator_reader->failures != UNKNOWN &&
	    counters.failures > allocator_reader->failures) {
		allocator_reader->failed = counters;
		allocator_reader->failed_ns = monotonic_ns();
	}
	if (counters.failures != UNKNOWN)
		allocator_reader->failures = counters.failures;
	return true;
}

/* Opens and fills `out`. The caller must clear it even if this fails. */
static bool list_blocks(const struct allocator_reader *allocator_reader, struct cache_listing *out)
{
	cache_listing_open(out);
	return allocator_reader->torch.address
		       ? torch_list_blocks(&allocator_reader->memory, &allocator_reader->torch, out)
		       : bfc_list_blocks(&allocator_reader->memory, &allocator_reader->bfc, out);
}

static void list_at_trough(struct allocator_reader *allocator_reader, u32 allocator_reader_count)
{
	struct cache_listing listing;
	double began_s = clock_s();
	bool is_listed = list_blocks(allocator_reader, &listing);
	double now_s = clock_s();

	g_mutex_lock(&allocator_reader->lock);
	if (is_listed && allocator_reader->rise_bytes_per_s > 0)
		growing_sizes_add(&allocator_reader->growing_sizes, now_s, &listing,
				  allocator_reader->rise_bytes_per_s);
	double gap_s = allocator_reader->growing_sizes.found.block_bytes ? KNOWN_PILE_LISTING_GAP_S
									 : SEEKING_LISTING_GAP_S;

	g_mutex_unlock(&allocator_reader->lock);
	allocator_reader->trough_listing_due_s =
		now_s +
		MAX(gap_s, (now_s - began_s) * URGENT_LISTING_PACE * allocator_reader_count);
	cache_listing_clear(&listing);
}

/*
 * Polls one GPU allocator. `jitter` varies the interval so that readings do not synchronise with
 * steps.
 */
static void attend(struct allocator_reader *allocator_reader, u32 allocator_reader_count,
		   double jitter)
{
	const struct step_timing *step_timing = &allocator_reader->step_timing;

	g_mutex_lock(&allocator_reader->lock);
	bool is_read = poll_counters(allocator_reader);
	double now_s = clock_s();
	bool is_near_trough = step_timing->is_moving && step_timing->step_count &&
			      step_timing_is_low(step_timing, NEAR_TROUGH_SHARE);
	bool wants_listing = is_read && allocator_reader->rise_bytes_per_s > 0 &&
			     now_s >= allocator_reader->trough_listing_due_s &&
			     step_timing_is_low(step_timing, AT_TROUGH_SHARE);

	allocator_reader->poll_due_s =
		now_s + jitter * (now_s - step_timing->changed_s > IDLE_AFTER_S ? IDLE_POLL_S
				  : is_near_trough                              ? TROUGH_POLL_S
										: BUSY_POLL_S);
	g_mutex_unlock(&allocator_reader->lock);
	if (wants_listing)
		list_at_trough(allocator_reader, allocator_reader_count);
}

/* Allocators that are nearly due are polled along with those that are due, which saves wake-ups. */
static double attend_all(const GPtrArray *readers)
{
	double until_s = clock_s() + TROUGH_POLL_S / 2, due_s = until_s + 1;
	double jitter = g_random_double_range(0.75, 1.25);

	for (u32 i = 0; i < readers->len; i++) {
		struct allocator_reader *allocator_reader = readers->pdata[i];

		if (allocator_reader->poll_due_s <= until_s)
			attend(allocator_reader, readers->len, jitter);
		due_s = MIN(due_s, allocator_reader->poll_due_s);
	}
	return due_s;
}

static void *acquire(const void *allocator_reader, void *unused G_GNUC_UNUSED)
{
	return g_atomic_rc_box_acquire((void *)allocator_reader);
}

static void *run(void *data)
{
	struct allocator_poller *allocator_poller = data;

	g_mutex_lock(&allocator_poller->lock);
	while (!allocator_poller->stopping) {
		GPtrArray *readers = g_ptr_array_copy(allocator_poller->readers, acquire, NULL);

		g_mutex_unlock(&allocator_poller->lock);
		double due_s = attend_all(readers);
		u32 count = readers->len;

		g_ptr_array_unref(readers);
		g_mutex_lock(&allocator_poller->lock);
		if (!allocator_poller->stopping && count >= allocator_poller->readers->len)
			g_cond_wait_until(&allocator_poller->wake, &allocator_poller->lock,
					  (s64)(due_s * G_USEC_PER_SEC));
	}
	g_mutex_unlock(&allocator_poller->lock);
	return NULL;
}

struct allocator_poller *allocator_poller_open(void)
{
	struct allocator_poller *allocator_poller = g_new0(struct allocator_poller, 1);

	g_mutex_init(&allocator_poller->lock);
	g_cond_init(&allocator_poller->wake);
	allocator_poller->readers = g_ptr_array_new_with_free_func(allocator_reader_unref);
	return allocator_poller;
}

void allocator_poller_close(struct allocator_poller *allocator_poller)
{
	g_mutex_lock(&allocator_poller->lock);
	allocator_poller->stopping = true;
	g_cond_signal(&allocator_poller->wake);
	g_mutex_unlock(&allocator_poller->lock);
	if (allocator_poller->thread)
		g_thread_join(allocator_poller->thread);
	g_ptr_array_unref(allocator_poller->readers);
	g_cond_clear(&allocator_poller->wake);
	g_mutex_clear(&allocator_poller->lock);
	g_free(allocator_poller);
}

static struct allocator_reader *open_allocator_reader(struct allocator_poller *allocator_poller,
						      pid_t pid, struct allocator_reader draft)
{
	struct allocator_reader *allocator_reader = g_atomic_rc_box_dup(sizeof(draft), &draft);

	allocator_reader->allocator_poller = allocator_poller;
	allocator_reader->failures = UNKNOWN;
	allocator_reader->memory = remote_open(pid);
	g_mutex_init(&allocator_reader->lock);
	if (!poll_counters(allocator_reader)) {
		allocator_reader_unref(allocator_reader);
		return NULL;
	}
	g_mutex_lock(&allocator_poller->lock);
	g_ptr_array_add(allocator_poller->readers, allocator_reader);
	if (!allocator_poller->thread)
		allocator_poller->thread = g_thread_new("alloc-poller", run, allocator_poller);
	g_cond_signal(&allocator_poller->wake);
	g_mutex_unlock(&allocator_poller->lock);
	return allocator_reader;
}

struct allocator_reader *allocator_reader_open_torch(struct allocator_poller *allocator_poller,
						     pid_t pid, const struct torch_device *device)
{
	return open_allocator_reader(allocator_poller, pid,
				     (struct allocator_reader){.torch = *device});
}

struct allocator_reader *allocator_reader_open_bfc(struct allocator_poller *allocator_poller,
						   pid_t pid, const struct bfc_allocator *allocator)
{
	return open_allocator_reader(allocator_poller, pid,
				     (struct allocator_reader){.bfc = *allocator});
}

void allocator_reader_close(struct allocator_reader *allocator_reader)
{
	struct allocator_poller *allocator_poller = allocator_reader->allocator_poller;

	g_mutex_lock(&allocator_poller->lock);
	g_ptr_array_remove_fast(allocator_poller->readers, allocator_reader);
	g_mutex_unlock(&allocator_poller->lock);
}

static bool is_current(const struct cache_listing *listing, const struct cache_counters *counters)
{
	return listing->sizes && listing->counters.stamp == counters->stamp;
}

static void list_for_report(struct allocator_reader *allocator_reader, bool stands_still)
{
	double began_s = clock_s();
	u32 pace = stands_still ? URGENT_LISTING_PACE : LISTING_PACE;
	struct cache_listing listing;

	/* Only this thread changes the `readers` array, so reading its length needs no lock. */
	if (began_s <
	    allocator_reader->listed_s + allocator_reader->listing_cost_s * pace *
						 allocator_reader->allocator_poller->readers->len)
		return;
	if (list_blocks(allocator_reader, &listing)) {
		struct cache_listing *kept = listing.exact ? &allocator_reader->exact_listing
							   : &allocator_reader->listing;

		cache_listing_clear(&allocator_reader->listing);
		cache_listing_clear(kept);
		*kept = listing;
		allocator_reader->failed_listings = 0;
	} else {
		cache_listing_clear(&listing);
		allocator_reader->failed_listings += stands_still;
	}
	allocator_reader->listed_s = clock_s();
	allocator_reader->listing_cost_s = allocator_reader->listed_s - began_s;
}

struct allocator_reading allocator_reader_read(struct allocator_reader *allocator_reader)
{
	struct allocator_reading reading = {0};

	g_mutex_lock(&allocator_reader->lock);
	bool is_read = poll_counters(allocator_reader);
	bool stands_still =
		allocator_reader->step_timing.latest_s - allocator_reader->step_timing.changed_s >
		IDLE_POLL_S;

	reading.counters = allocator_reader->step_timing.latest;
	reading.step_timing = step_timing_summarise(&allocator_reader->step_timing);
	allocator_reader->rise_bytes_per_s = reading.step_timing.rise_bytes_per_s;
	if (allocator_reader->rise_bytes_per_s == 0)
		growing_sizes_clear(&allocator_reader->growing_sizes);
	reading.pile = allocator_reader->growing_sizes.found;
	reading.failed = allocator_reader->failed;
	reading.failed_ns = allocator_reader->failed_ns;
	allocator_reader->failed_ns = 0;
	g_mutex_unlock(&allocator_reader->lock);

	if (is_read && !is_current(&allocator_reader->exact_listing, &reading.counters))
		list_for_report(allocator_reader, stands_still);
	reading.exact_listing =
		allocator_reader->exact_listing.sizes ? &allocator_reader->exact_listing : NULL;
	reading.listing = allocator_reader->listing.sizes ? &allocator_reader->listing
							  : reading.exact_listing;
	reading.is_unlistable = allocator_reader->failed_listings >= UNLISTABLE_AFTER_FAILURES;
	return reading;
}
