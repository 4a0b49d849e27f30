/* A queue of texts, and the thread that writes them. */
#include "base/outlet.h"

#include <poll.h>
#include <signal.h>

#define FULL_BYTES (8 * MIB)
#define ORDER_PATIENCE_US (100 * 1000)

struct outlet {
	outlet_writer *write_data;
	void *context;
	GThread *thread;

	GMutex lock; /* of all that follows */
	GCond changed;
	GQueue texts;
	size_t backlog_bytes; /* the text that is being written too */
	int error;
	bool closing;
};

static void *run(void *data)
{
	struct outlet *outlet = data;

	g_mutex_lock(&outlet->lock);
	while (!outlet->closing) {
		g_autoptr(GString) text = g_queue_pop_head(&outlet->texts);

		if (!text) {
			g_cond_wait(&outlet->changed, &outlet->lock);
			continue;
		}
		int error = outlet->error;

		g_mutex_unlock(&outlet->lock);
		error = error ?: outlet->write_data(outlet->context, text);
		g_mutex_lock(&outlet->lock);
		outlet->error = error;
		outlet->backlog_bytes -= text->allocated_len;
		g_cond_broadcast(&outlet->changed);
	}
	g_mutex_unlock(&outlet->lock);
	return NULL;
}

struct outlet *outlet_open(outlet_writer *write_data, void *context)
{
	struct outlet *outlet = g_new(struct outlet, 1);
	sigset_t all, before;

	*outlet = (struct outlet){.write_data = write_data, .context = context};
	g_mutex_init(&outlet->lock);
	g_cond_init(&outlet->changed);
	/* Signals are for the main loop. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	outlet->thread = g_thread_new("outlet", run, outlet);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return outlet;
}

bool outlet_close(struct outlet *outlet)
{
	if (!outlet)
		return true;
	g_mutex_lock(&outlet->lock);
	bool is_stuck = outlet->backlog_bytes;

	outlet->closing = true;
	g_cond_broadcast(&outlet->changed);
	g_mutex_unlock(&outlet->lock);
	if (is_stuck)
		return false;
	g_thread_join(outlet->thread);
	g_cond_clear(&outlet->changed);
	g_mutex_clear(&outlet->lock);
	g_free(outlet);
	return true;
}

static void send_text(struct outlet *outlet, GString *data, s64 patience_us)
{
	s64 deadline_us = g_get_monotonic_time() + patience_us;

	g_mutex_lock(&outlet->lock);
	bool waits = patience_us && !outlet->backlog_bytes;

	outlet->backlog_bytes += data->allocated_len;
	g_queue_push_tail(&outlet->texts, data);
	g_cond_broadcast(&outlet->changed);
	while (waits && outlet->backlog_bytes)
		waits = g_cond_wait_until(&outlet->changed, &outlet->lock, deadline_us);
	g_mutex_unlock(&outlet->lock);
}

void outlet_send(struct outlet *outlet, GString *data)
{
	send_text(outlet, data, 0);
}

void outlet_send_in_order(struct outlet *outlet, GString *data)
{
	send_text(outlet, data, ORDER_PATIENCE_US);
}

size_t outlet_backlog_bytes(struct outlet *outlet)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&outlet->lock);

	return outlet->backlog_bytes;
}

bool outlet_is_full(struct outlet *outlet)
{
	return outlet_backlog_bytes(outlet) >= FULL_BYTES;
}

int outlet_error(struct outlet *outlet)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&outlet->lock);

	return outlet->error;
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
