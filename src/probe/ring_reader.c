/*
 * Copies events from the ring buffer to a backlog on its own thread, and delivers them from there.
 */
#include "probe/ring_reader.h"

#include <bpf/libbpf.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "base/memory_quota.h"

#define BATCH_BYTES (256 * KIB)
/*
 * When the backlog exceeds this, or the spare memory quota, reading pauses. The ring then fills,
 * and BPF counts each lost event.
 */
#define MAX_BACKLOG_BYTES (128 * MIB)
/*
 * A record longer than this holds a new stack, which needs more memory once it is processed. Its
 * size counts STACK_RECORD_TIMES times towards the backlog's limit.
 */
#define MAX_PLAIN_RECORD_BYTES 192
#define STACK_RECORD_TIMES 4
/* libbpf reads the ring for as long as data arrives, so it is stopped after this many bytes. */
#define PUMP_BYTES (16 * MIB)
#define IDLE_POLL_MS 50

/* Records, each after its size as a u64. */
struct batch {
	size_t used_bytes, counted_bytes;
	u8 bytes[BATCH_BYTES];
};

struct ring_reader {
	struct ring_buffer *ring;
	GThread *thread;
	int ready_fd, stop_fd;
	GMutex lock; /* protects the ring and the fields below */
	GQueue batches;
	struct batch *spare;
	size_t pumped_bytes;
	/* The sum of `counted_bytes` of batches that wait or are being delivered. */
	size_t backlog_bytes;
};

static void append(struct ring_reader *ring_reader, const void *record, u64 size)
{
	struct batch *batch = g_queue_peek_tail(&ring_reader->batches);
	size_t needed = sizeof(size) + ((size + 7) & ~7ULL);

	if (!batch || batch->used_bytes + needed > BATCH_BYTES) {
		batch = ring_reader->spare ? g_steal_pointer(&ring_reader->spare)
					   : g_new(struct batch, 1);
		batch->used_bytes = batch->counted_bytes = 0;
		if (g_queue_is_empty(&ring_reader->batches))
			eventfd_write(ring_reader->ready_fd, 1);
		g_queue_push_tail(&ring_reader->batches, batch);
	}
	memcpy(batch->bytes + batch->used_bytes, &size, sizeof(size));
	memcpy(batch->bytes + batch->used_bytes + sizeof(size), record, size);
	batch->used_bytes += needed;
	needed *= size > MAX_PLAIN_RECORD_BYTES ? STACK_RECORD_TIMES : 1;
	batch->counted_bytes += needed;
	ring_reader->backlog_bytes += needed;
}

static int take_record(void *context, void *record, size_t size)
{
	struct ring_reader *ring_reader = context;

	append(ring_reader, record, size);
	ring_reader->pumped_bytes += size;
	return ring_reader->pumped_bytes > PUMP_BYTES ? -EAGAIN : 0;
}

/* Moves events from the ring to the backlog, if that has room. The caller holds the lock. */
static void pump(struct ring_reader *ring_reader)
{
	ring_reader->pumped_bytes = 0;
	if (ring_reader->backlog_bytes < BATCH_BYTES ||
	    (ring_reader->backlog_bytes < MAX_BACKLOG_BYTES &&
	     (s64)ring_reader->backlog_bytes < quota_spare_bytes()))
		ring_buffer__consume(ring_reader->ring);
}

static void *run(void *context)
{
	struct ring_reader *ring_reader = context;
	struct pollfd fds[] = {{ring_reader->stop_fd, POLLIN, 0},
			       {ring_buffer__epoll_fd(ring_reader->ring), POLLIN, 0}};

	setpriority(PRIO_PROCESS, 0, -10);
	while (poll(fds, G_N_ELEMENTS(fds), IDLE_POLL_MS) < 0 || !fds[0].revents) {
		g_mutex_lock(&ring_reader->lock);
		pump(ring_reader);
		g_mutex_unlock(&ring_reader->lock);
		/*
		 * The ring is readable as soon as it has one record. Reading after every record
		 * would take the ring's cache lines away from the target at every event, so pause
		 * for 500 microseconds.
		 */
		if (fds[1].revents)
			g_usleep(500);
	}
	return NULL;
}

int ring_reader_open(struct kernel *kernel, struct ring_reader **out)
{
	struct ring_reader *ring_reader = g_new0(struct ring_reader, 1);

	g_mutex_init(&ring_reader->lock);
	ring_reader->ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	ring_reader->stop_fd = eventfd(0, EFD_CLOEXEC);
	ring_reader->ring =
		ring_buffer__new(kernel_ring_fd(kernel), take_record, ring_reader, NULL);
	if (!ring_reader->ring || ring_reader->ready_fd < 0 || ring_reader->stop_fd < 0) {
		int error = -errno;

		ring_reader_close(ring_reader);
		return error;
	}
	ring_reader->thread = g_thread_new("ring-reader", run, ring_reader);
	*out = ring_reader;
	return 0;
}

void ring_reader_close(struct ring_reader *ring_reader)
{
	if (!ring_reader)
		return;
	if (ring_reader->thread) {
		eventfd_write(ring_reader->stop_fd, 1);
		g_thread_join(ring_reader->thread);
	}
	ring_buffer__free(ring_reader->ring);
	g_queue_clear_full(&ring_reader->batches, g_free);
	g_free(ring_reader->spare);
	close_fd(&ring_reader->ready_fd);
	close_fd(&ring_reader->stop_fd);
	g_mutex_clear(&ring_reader->lock);
	g_free(ring_reader);
}

int ring_reader_fd(const struct ring_reader *ring_reader)
{
	return ring_reader->ready_fd;
}

void ring_reader_inject(struct ring_reader *ring_reader, const void *record, size_t size)
{
	g_mutex_lock(&ring_reader->lock);
	pump(ring_reader);
	append(ring_reader, record, size);
	g_mutex_unlock(&ring_reader->lock);
}

void ring_reader_deliver(struct ring_reader *ring_reader, event_handler *handle, void *context)
{
	eventfd_t ignored;

	g_mutex_lock(&ring_reader->lock);
	pump(ring_reader);
	GQueue batches = ring_reader->batches;

	g_queue_init(&ring_reader->batches);
	eventfd_read(ring_reader->ready_fd, &ignored);
	g_mutex_unlock(&ring_reader->lock);

	for (struct batch *batch; (batch = g_queue_pop_head(&batches));) {
		for (u64 at = 0, size; at < batch->used_bytes;
		     at += sizeof(size) + ((size + 7) & ~7ULL)) {
			memcpy(&size, batch->bytes + at, sizeof(size));
			handle((const void *)(batch->bytes + at + sizeof(size)), size, context);
		}
		g_mutex_lock(&ring_reader->lock);
		ring_reader->backlog_bytes -= batch->counted_bytes;
		if (!ring_reader->spare)
			ring_reader->spare = g_steal_pointer(&batch);
		g_mutex_unlock(&ring_reader->lock);
		g_free(batch);
	}
}
