/*
 * Finds the machine's number for each GPU of a process. It tests each possible GPU order (layout)
 * against the devices on which NVML finds the process's memory, and keeps what the remaining orders
 * agree on.
 */
#include "collect/cuda/device_numbers.h"

/*
 * A process that frees memory while NVML is being read can seem, in that one reading, to be on
 * another GPU.
 */
#define CONTRADICTIONS_TO_RENUMBER 2
/* The driver takes device memory 2 MiB at a time, so a small gain need not show in its total. */
#define LEAST_TELLING_GAIN_BYTES (16 * MIB)

void numbering_open(struct numbering *numbering)
{
	*numbering = (struct numbering){0};
	for (u32 ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
		numbering->ordinals[ordinal].device = UNKNOWN;
}

/*
 * Returns the devices on which NVML shows at least as much memory as the process holds on that CUDA
 * ordinal. If none has that much, as when a framework still counts a pool that has been released,
 * the sizes are ignored.
 */
static device_set large_enough(const struct device_evidence *evidence, u32 ordinal)
{
	device_set set = 0;

	if (!evidence->least_bytes[ordinal] || !evidence->listed)
		return ~0ULL;
	for (EACH_DEVICE(device, evidence->listed))
		if (evidence->listed_bytes[device] == UNKNOWN ||
		    evidence->listed_bytes[device] >= evidence->least_bytes[ordinal])
			set |= device_set_of(device);
	return set ?: evidence->listed;
}

/*
 * Applies the rule that no two ordinals are the same device. Returns false if that leaves an
 * ordinal in use with no candidate.
 */
static bool eliminate(const struct numbering *numbering, struct layout *layout)
{
	for (u32 pass = 0; pass < MAX_DEVICES; pass++)
		for (u32 taker = 0; taker < MAX_DEVICES; taker++) {
			if (!numbering->ordinals[taker].is_used)
				continue;
			if (!layout->at[taker])
				return false;
			if (device_set_single(layout->at[taker]) == UNKNOWN)
				continue;
			for (u32 other = 0; other < MAX_DEVICES; other++)
				if (other != taker)
					layout->at[other] &= ~layout->at[taker];
		}
	return true;
}

/*
 * Narrows one possible GPU order (layout) by the evidence. Adds what is left to `possible`, unless
 * the evidence contradicts that order.
 */
static bool try_layout(const struct numbering *numbering, struct layout layout,
		       const struct device_evidence *evidence, struct layout *possible)
{
	device_set shown = 0;

	for (u32 ordinal = 0; ordinal < MAX_DEVICES; ordinal++) {
		shown |= layout.at[ordinal];
		layout.at[ordinal] &= large_enough(evidence, ordinal);
		layout.at[ordinal] &= device_set_of(numbering->ordinals[ordinal].device) ?: ~0ULL;
	}
	if (evidence->listed & ~shown || !eliminate(numbering, &layout))
		return false;
	for (u32 ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
		possible->at[ordinal] |= layout.at[ordinal];
	return true;
}

/*
 * If every possible GPU order (layout) is contradicted, a setting that we cannot see decided the
 * order, and only the sizes are used as evidence.
 */
static bool find_possible(const struct numbering *numbering, const GArray *layouts, device_set all,
			  const struct device_evidence *evidence, struct layout *possible)
{
	struct layout any;
	bool has_one = false;

	array_for_each(const struct layout, layout, layouts)
		has_one |= try_layout(numbering, *layout, evidence, possible);
	for (u32 ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
		any.at[ordinal] = all;
	return has_one || try_layout(numbering, any, evidence, possible);
}

static void take_baseline(struct ordinal_state *state, const struct device_evidence *evidence,
			  u32 ordinal)
{
	state->has_baseline = true;
	state->baseline_bytes = evidence->most_bytes[ordinal];
	memcpy(state->baseline_listed_bytes, evidence->listed_bytes,
	       sizeof(evidence->listed_bytes));
}

/*
 * Returns the candidate GPUs on which NVML shows a gain of at least half of what the process is
 * known to have gained on that CUDA ordinal.
 */
static device_set grown_with(struct ordinal_state *state, const struct device_evidence *evidence,
			     u32 ordinal, device_set candidates)
{
	s64 gain_bytes = evidence->least_bytes[ordinal] - state->baseline_bytes;
	bool can_tell = state->has_baseline && gain_bytes >= LEAST_TELLING_GAIN_BYTES;
	device_set set = 0;

	if (!evidence->listed || !evidence->least_bytes[ordinal])
		return candidates;
	/* If the process's memory has fallen, go on to take a new baseline. */
	if (state->has_baseline && !can_tell &&
	    evidence->most_bytes[ordinal] >= state->baseline_bytes)
		return candidates;
	for (EACH_DEVICE(device, can_tell ? candidates : 0)) {
		s64 now = evidence->listed_bytes[device];
		s64 before = state->baseline_listed_bytes[device];

		if (now == UNKNOWN || before == UNKNOWN || now - before >= gain_bytes / 2)
			set |= device_set_of(device);
	}
	if (!set)
		take_baseline(state, evidence, ordinal);
	return set ?: candidates;
}

/*
 * Whether NVML's sizes contradict an assigned device number. A possible GPU order (layout) cannot
 * revoke a number, since an order that NVML once ruled out may fit again later.
 */
static bool is_refuted(struct numbering *numbering, const struct device_evidence *evidence)
{
	bool refuted = false;

	for (u32 ordinal = 0; ordinal < MAX_DEVICES; ordinal++) {
		struct ordinal_state *state = &numbering->ordinals[ordinal];
		bool stands = state->device == UNKNOWN ||
			      large_enough(evidence, ordinal) & device_set_of(state->device);

		state->contradictions = stands ? 0 : state->contradictions + 1;
		refuted |= state->contradictions >= CONTRADICTIONS_TO_RENUMBER;
	}
	return refuted;
}

void numbering_update(struct numbering *numbering, const GArray *layouts, device_set all,
		      const struct device_evidence *evidence)
{
	struct ordinal_state *states = numbering->ordinals;
	struct layout possible = {0};

	if (is_refuted(numbering, evidence))
		for (u32 ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
			states[ordinal] = (struct ordinal_state){.is_used = states[ordinal].is_used,
								 .device = UNKNOWN};
	if (!find_possible(numbering, layouts, all, evidence, &possible))
		return;
	for (u32 ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
		if (states[ordinal].device == UNKNOWN)
			possible.at[ordinal] = grown_with(&states[ordinal], evidence, ordinal,
							  possible.at[ordinal]);
	if (!eliminate(numbering, &possible))
		return;
	for (u32 ordinal = 0; ordinal < MAX_DEVICES; ordinal++) {
		states[ordinal].candidates = possible.at[ordinal];
		if (states[ordinal].is_used)
			states[ordinal].device = device_set_single(possible.at[ordinal]);
	}
}

s32 numbering_ordinal_of(const struct numbering *numbering, s32 device)
{
	for (s32 ordinal = 0; device != UNKNOWN && ordinal < MAX_DEVICES; ordinal++)
		if (numbering->ordinals[ordinal].candidates == device_set_of(device))
			return ordinal;
	return UNKNOWN;
}
