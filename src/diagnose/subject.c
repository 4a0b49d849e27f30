/* Makes and frees a subject. */
#include "diagnose/subject.h"

#include <math.h>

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
	trend_clear(&subject->brood.resident);
	history_clear(&subject->brood.count);
	history_clear(&subject->threads);
	history_clear(&subject->phases.named);
	history_clear(&subject->phases.compiling);
	clues_clear(&subject->clues);
	vigil_forget(&subject->vigil);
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

struct device_state *subject_device(const struct subject *subject, s32 device)
{
	array_for_each(struct device_state, state, subject->devices)
		if (state->account.device == device)
			return state;
	return NULL;
}
