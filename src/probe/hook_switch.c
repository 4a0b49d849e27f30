#include "probe/hook_switch.h"

#include "base/clock.h"

struct hook_switch {
	struct kernel *kernel;
	enum source source;
	GThreadPool *worker;

	GMutex lock; /* of all that follows */
	bool wanted, on;
	u64 resumed_ns;
};

static void catch_up(void *data, void *context G_GNUC_UNUSED)
{
	struct hook_switch *hooks = data;

	g_mutex_lock(&hooks->lock);
	bool wanted = hooks->wanted, was_on = hooks->on;

	hooks->on &= wanted;
	g_mutex_unlock(&hooks->lock);
	if (wanted == was_on)
		return;
	if (!wanted) {
		kernel_detach_hooks(hooks->kernel, hooks->source);
	} else if (kernel_attach_hooks(hooks->kernel, hooks->source) == 0) {
		g_mutex_lock(&hooks->lock);
		hooks->on = true;
		hooks->resumed_ns = monotonic_ns();
		g_mutex_unlock(&hooks->lock);
	}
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

	if (hooks->wanted != attached)
		g_thread_pool_push(hooks->worker, hooks, NULL);
	hooks->wanted = attached;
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
