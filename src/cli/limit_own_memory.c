/*
 * Keeps our own memory within its quota. It first drops data that can be read again, then unloads
 * the probes, and as a last resort ends the watch.
 */
#include "cli/limit_own_memory.h"

#include <malloc.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

#define TRIM_GAP_NS NS_PER_S
#define RELOAD_GAP_NS (5 * NS_PER_S)
/*
 * At or below this size, our memory is mostly the program itself. Ending the watch would not save
 * the job, and would lose the report of the job's OOM kill.
 */
#define LEAST_WATCH_BYTES ((s64)(8 * MIB))

static bool is_over(struct quota quota)
{
	return quota.own_bytes > quota.allowed_bytes;
}

static struct quota trim(struct memory_guard *guard, struct collector *collector)
{
	collector_trim(collector);
	malloc_trim(0);
	guard->trimmed_ns = monotonic_ns();
	return quota_read(true);
}

static struct quota give_back(struct memory_guard *guard, struct collector *collector,
			      struct live_census *census)
{
	if (census)
		live_census_cancel(census);
	struct quota quota = monotonic_ns() > guard->trimmed_ns + TRIM_GAP_NS
				     ? trim(guard, collector)
				     : quota_read(true);

	if (!is_over(quota) || !collector_unload_probes(collector))
		return quota;
	log_debug("unloaded the probes: memleak-gpu used %s, and its limit is %s",
		  format_size(quota.own_bytes).text, format_size(quota.allowed_bytes).text);
	quota_note_omission(OMITTED_PROBES);
	guard->peak_bytes = quota.own_bytes;
	return trim(guard, collector);
}

int memory_guard_step(struct memory_guard *guard, struct collector *collector,
		      struct live_census *census)
{
	struct quota quota = quota_read(false);
	u64 now_ns = monotonic_ns();

	if (is_over(quota)) {
		quota = give_back(guard, collector, census);
		guard->reload_due_ns = now_ns + RELOAD_GAP_NS;
	} else if (now_ns >= guard->reload_due_ns && quota_spare_bytes() > guard->peak_bytes) {
		collector_reload_probes(collector);
		guard->reload_due_ns = now_ns + RELOAD_GAP_NS;
	}
	bool has_no_room = quota.own_bytes > quota.room_bytes / 2;
	bool is_least = quota.own_bytes <= LEAST_WATCH_BYTES;

	own_memory_offer_for_kill(guard->own, !(has_no_room && is_least));
	if (!has_no_room || is_least)
		return 0;
	return log_error(-ENOMEM,
			 "memleak-gpu stops watching: it uses %s and only %s is free under its "
			 "memory limits; run memleak-gpu outside the job's cgroup, or with more "
			 "memory free",
			 format_size(quota.own_bytes).text,
			 format_size(MAX(quota.room_bytes - quota.own_bytes, 0)).text);
}
