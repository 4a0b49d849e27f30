/* Creates, frees and queries the state of one process. */
#include "diagnose/process_state.h"

#include <math.h>

static void clear_device(void *data)
{
	struct device_state *device = data;

	trend_clear(&device->tensors.trend);
	trend_clear(&device->driver.trend);
	trend_clear(&device->spare);
	history_clear(&device->managed);
	history_clear(&device->nvml);
}

struct subject *subject_new(double now_s)
{
	struct subject *subject = g_new0(struct subject, 1);

	subject->first_seen_s = now_s;
	subject->devices = array_new(struct device_state);
	g_array_set_clear_func(subject->devices, clear_device);
	subject->named = g_ptr_array_new_with_free_func((GDestroyNotify)stack_release);
	subject->family.lowest_resident_bytes = INT64_MAX;
	return subject;
}

void subject_free(struct subject *subject)
{
	g_array_unref(subject->devices);
	g_ptr_array_unref(subject->named);
	trend_clear(&subject->resident);
	trend_clear(&subject->unshared);
	history_clear(&subject->mapped);
	history_clear(&subject->family.copied);
	stack_release(subject->family.stack);
	history_clear(&subject->sibling_group.resident);
	trend_clear(&subject->sibling_group.count);
	history_clear(&subject->threads);
	history_clear(&subject->descriptor_count);
	for (int kind = 0; kind < DESCRIPTOR_KIND_COUNT; kind++)
		history_clear(&subject->descriptors[kind]);
	history_clear(&subject->phases.named);
	history_clear(&subject->phases.compiling);
	census_history_clear(&subject->census_history);
	standby_state_forget(&subject->standby_state);
	g_free(subject);
}

void subject_forget_driver(struct subject *subject)
{
	array_for_each(struct device_state, device, subject->devices) {
		trend_clear(&device->driver.trend);
		device->driver = (struct device_floor){0};
		history_clear(&device->managed);
	}
}

double subject_age_s(const struct subject *subject, double now_s)
{
	double before_s = subject->process.age_when_seen_s;

	return before_s == UNKNOWN ? INFINITY : before_s + now_s - subject->first_seen_s;
}

double subject_line_weight(const struct subject *subject, const struct stack *stack)
{
	pointers_for_each(const struct stack, named, subject->named)
		if (same_line(named, stack))
			return NAMED_LINE_TIMES;
	return 1;
}

double subject_resident_rate(const struct subject *subject, double from_s)
{
	return MAX(history_rate(&subject->unshared.history, from_s),
		   history_rate(&subject->resident.history, from_s));
}

struct device_state *subject_device(const struct subject *subject, s32 device)
{
	array_for_each(struct device_state, state, subject->devices)
		if (state->account.device == device)
			return state;
	return NULL;
}
