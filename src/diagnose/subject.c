/* Makes and frees a subject. */
#include "diagnose/subject.h"

struct subject *subject_new(double now_s)
{
	struct subject *subject = g_new0(struct subject, 1);

	subject->first_seen_s = now_s;
	subject->devices = array_new(struct device_state);
	subject->family.lowest_resident_bytes = INT64_MAX;
	return subject;
}

void subject_free(struct subject *subject)
{
	array_for_each(struct device_state, device, subject->devices) {
		trend_clear(&device->tensors.trend);
		trend_clear(&device->driver.trend);
		history_clear(&device->spare);
		history_clear(&device->managed);
		history_clear(&device->nvml);
	}
	g_array_unref(subject->devices);
	trend_clear(&subject->resident);
	trend_clear(&subject->unshared);
	history_clear(&subject->mapped);
	history_clear(&subject->family.copied);
	stack_release(subject->family.stack);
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

struct device_state *subject_device(const struct subject *subject, s32 device)
{
	array_for_each(struct device_state, state, subject->devices)
		if (state->account.device == device)
			return state;
	return NULL;
}
