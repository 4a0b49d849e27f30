/* The async writer: a queue of texts, and the background thread that writes them. */
#include "base/async_writer.h"

#include <poll.h>
#include <signal.h>

#define FULL_BYTES (8 * MIB)
#define ORDER_PATIENCE_US (100 * 1000)

struct async_writer {
	async_write_function *write_data;
	void *context;
	GThread *thread;

	GMutex lock; /* protects all the members below */
	GCond changed;
	GQueue texts;
	size_t backlog_bytes; /* includes the text that is being written */
	int error;
	bool closing;
};

static void *run(void *data)
{
	struct async_writer *async_writer = data;

	g_mutex_lock(&async_writer->lock);
	while (!async_writer->closing) {
		g_autoptr(GString) text = g_queue_pop_head(&async_writer->texts);

		if (!text) {
			g_cond_wait(&async_writer->changed, &async_writer->lock);
			continue;
		}
		int error = async_writer->error;

		g_mutex_unlock(&async_writer->lock);
		error = error ?: async_writer->write_data(async_writer->context, text);
		g_mutex_lock(&async_writer->lock);
		async_writer->error = error;
		async_writer->backlog_bytes -= text->allocated_len;
		g_cond_broadcast(&async_writer->changed);
	}
	g_mutex_unlock(&async_writer->lock);
	return NULL;
}

struct async_writer *async_writer_open(async_write_function *write_data, void *context)
{
	struct async_writer *async_writer = g_new(struct async_writer, 1);
	sigset_t all, before;

	*async_writer = (struct async_writer){.write_data = write_data, .context = context};
	g_mutex_init(&async_writer->lock);
	g_cond_init(&async_writer->changed);
	/* The new thread blocks all signals, so that the main loop receives them. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	async_writer->thread = g_thread_new("async-writer", run, async_writer);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return async_writer;
}

bool async_writer_close(struct async_writer *async_writer)
{
	if (!async_writer)
		return true;
	g_mutex_lock(&async_writer->lock);
	bool is_stuck = async_writer->backlog_bytes;

	async_writer->closing = true;
	g_cond_broadcast(&async_writer->changed);
	g_mutex_unlock(&async_writer->lock);
	if (is_stuck)
		return false;
	g_thread_join(async_writer->thread);
	g_cond_clear(&async_writer->changed);
	g_mutex_clear(&async_writer->lock);
	g_free(async_writer);
	return true;
}

static void send_text(struct async_writer *async_writer, GString *data, s64 patience_us)
{
	s64 deadline_us = g_get_monotonic_time() + patience_us;

	g_mutex_lock(&async_writer->lock);
	bool waits = patience_us && !async_writer->backlog_bytes;

	async_writer->backlog_bytes += data->allocated_len;
	g_queue_push_tail(&async_writer->texts, data);
	g_cond_broadcast(&async_writer->changed);
	while (waits && async_writer->backlog_bytes)
		waits = g_cond_wait_until(&async_writer->changed, &async_writer->lock, deadline_us);
	g_mutex_unlock(&async_writer->lock);
}

void async_writer_send(struct async_writer *async_writer, GString *data)
{
	send_text(async_writer, data, 0);
}

void async_writer_send_in_order(struct async_writer *async_writer, GString *data)
{
	send_text(async_writer, data, ORDER_PATIENCE_US);
}

size_t async_writer_backlog_bytes(struct async_writer *async_writer)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&async_writer->lock);

	return async_writer->backlog_bytes;
}

bool async_writer_is_full(struct async_writer *async_writer)
{
	return async_writer_backlog_bytes(async_writer) >= FULL_BYTES;
}

int async_writer_error(struct async_writer *async_writer)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&async_writer->lock);

	return async_writer->error;
}

int write_whole(int fd, const GString *data)
{
	for (size_t done = 0; done < data->len;) {
		ssize_t count = write(fd, data->str + done, data->len - done);

		if (count >= 0)
			done += count;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
		else if (errno != EINTR)
			return -errno;
	}
	return 0;
}
