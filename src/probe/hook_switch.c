/*
 * A worker thread that attaches or detaches the hooks as requested, and retries if attaching fails.
 */
#include "probe/hook_switch.h"

#include "base/clock.h"
#include "base/log.h"

#define RETRY_AFTER_NS NS_PER_S

struct hook_switch {
	struct kernel *kernel;
	enum source source;
	GThreadPool *worker;

	GMutex lock; /* protects the fields below */
	bool wanted, on;
	u32 jobs; /* given to the worker, and not finished */
	u64 resumed_ns;
	u64 retry_ns; /* 0 unless the last attempt to attach failed */
};

static void catch_up(void *data, void *context G_GNUC_UNUSED)
{
	struct hook_switch *hooks = data;

	g_mutex_lock(&hooks->lock);
	bool wanted = hooks->wanted, was_on = hooks->on;

	hooks->on &= wanted;
	g_mutex_unlock(&hooks->lock);

	int error = wanted && !was_on ? kernel_attach_hooks(hooks->kernel, hooks->source) : 0;

	if (was_on && !wanted)
		kernel_detach_hooks(hooks->kernel, hooks->source);
	g_mutex_lock(&hooks->lock);
	bool is_news = error && !hooks->retry_ns;

	hooks->retry_ns = error ? monotonic_ns() + RETRY_AFTER_NS : 0;
	if (wanted && !was_on && !error) {
		hooks->on = true;
		hooks->resumed_ns = monotonic_ns();
	}
	hooks->jobs--;
	g_mutex_unlock(&hooks->lock);
	if (is_news)
		log_warning("cannot resume tracing %s: %s; retrying every second",
			    hooks->source == SOURCE_PAGES ? "page faults" : "system calls",
			    g_strerror(-error));
}

struct hook_switch *hook_switch_open(struct kernel *kernel, enum source source)
{
	struct hook_switch *hooks = g_new(struct hook_switch, 1);

	*hooks = (struct hook_switch){
		.kernel = kernel, .source = source, .wanted = true, .on = true};
	g_mutex_init(&hooks->lock);
	hooks->worker = g_thread_pool_new(catch_up, NULL, 1, FALSE, NULL);
	return hooks;
}

void hook_switch_close(struct hook_switch *hooks)
{
	g_thread_pool_free(hooks->worker, TRUE, TRUE);
	g_mutex_clear(&hooks->lock);
	g_free(hooks);
}

void hook_switch_want(struct hook_switch *hooks, bool attached)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&hooks->lock);

	bool retries = hooks->retry_ns && !hooks->jobs && monotonic_ns() >= hooks->retry_ns;

	if (hooks->wanted != attached || retries) {
		hooks->jobs++;
		g_thread_pool_push(hooks->worker, hooks, NULL);
	}
	hooks->wanted = attached;
}

bool hook_switch_is_busy(struct hook_switch *hooks)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&hooks->lock);

	return hooks->jobs;
}

bool hook_switch_is_on(struct hook_switch *hooks)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&hooks->lock);

	return hooks->on;
}

u64 hook_switch_gap_ns(struct hook_switch *hooks)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&hooks->lock);

	return hooks->on ? hooks->resumed_ns : monotonic_ns();
}
