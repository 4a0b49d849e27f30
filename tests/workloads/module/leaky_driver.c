/*
 * A kernel module for guests. Every 100 ms, a worker thread leaks `step_kib` in slab objects and as
 * much again in pages, for `steps` steps. It also allocates as much that it frees at once.
 */
#include <linux/gfp.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

static unsigned int steps, step_kib = 256;
module_param(steps, uint, 0644);
module_param(step_kib, uint, 0644);

static void *volatile latest;

static noinline void leak_objects(void)
{
	for (unsigned int i = 0; i < step_kib; i++)
		latest = kmalloc(1024, GFP_KERNEL);
}

static noinline void leak_pages(void)
{
	for (unsigned int i = 0; i < step_kib * 1024 / (2 * PAGE_SIZE); i++)
		latest = alloc_pages(GFP_KERNEL, 1);
}

static noinline void use_and_free(void)
{
	for (unsigned int i = 0; i < step_kib; i++) {
		latest = kmalloc(1024, GFP_KERNEL);
		kfree(latest);
	}
}

static void take_step(struct work_struct *work)
{
	if (steps) {
		leak_objects();
		use_and_free();
		leak_pages();
		steps--;
	}
	schedule_delayed_work(to_delayed_work(work), HZ / 10);
}

static DECLARE_DELAYED_WORK(stepping, take_step);

static int __init start(void)
{
	schedule_delayed_work(&stepping, 0);
	return 0;
}

module_init(start);
MODULE_DESCRIPTION("Leaks memory on purpose, for memleak-gpu's tests");
MODULE_LICENSE("Dual BSD/GPL");
