/* Keeps the memory quota up to date. The less of the quota is left, the more often it is read. */
#include "base/memory_quota.h"

#include <math.h>

#include "base/clock.h"

/*
 * A job's memory use varies within each step, so we use the least available memory seen over the
 * last one to two periods of this length.
 */
#define PERIOD_NS (10 * NS_PER_S)
/*
 * About how long it takes, on a busy machine, for us to notice that memory is short and for the
 * kernel to free our BPF maps.
 */
#define GIVING_BACK_NS (2.0 * NS_PER_S)
/* The fastest that a job can fill memory, in bytes per nanosecond (about 4 GB/s). */
#define FASTEST_FILL 4
#define MIN_READING_GAP_NS (10 * NS_PER_MS)
#define MAX_READING_GAP_NS NS_PER_S
#define MARGIN_PARTS 8
/* Smaller requests are always permitted, because the quota's safety margin covers them. */
#define LEAST_REFUSED_BYTES ((s64)(256 * KIB))
#define UNLIMITED_BYTES (1LL << 60)

static struct {
	GMutex lock;
	memory_reader *read;
	void *context;
	struct room_history history;
	struct quota latest;
	s64 outside_bytes;
	u64 closed_ns;
} state;

static s64 least_of(const struct room_history *history)
{
	return MIN(history->least_bytes[0], history->least_bytes[1]);
}

s64 room_history_add(struct room_history *history, s64 room_bytes, u64 now_ns)
{
	if (!history->period_began_ns)
		*history = (struct room_history){{room_bytes, room_bytes}, now_ns, now_ns, 0};
	/*
	 * Extrapolate only a fall to a new minimum: expect the available memory to fall again by as
	 * much as it has recently fallen.
	 */
	history->fallen_bytes *= exp(-(double)(now_ns - history->read_ns) / GIVING_BACK_NS);
	history->fallen_bytes += (double)MAX(least_of(history) - room_bytes, 0);
	history->read_ns = now_ns;
	if (now_ns - history->period_began_ns >= PERIOD_NS) {
		history->least_bytes[0] = history->least_bytes[1];
		history->least_bytes[1] = room_bytes;
		history->period_began_ns = now_ns;
	}
	history->least_bytes[1] = MIN(history->least_bytes[1], room_bytes);
	return MAX(least_of(history) - (s64)history->fallen_bytes, 0);
}

void quota_start(memory_reader *read, void *context)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&state.lock);

	state.read = read;
	state.context = context;
	state.history = (struct room_history){0};
	state.latest = (struct quota){0};
}

void quota_stop(void)
{
	quota_start(NULL, NULL);
}

/* Reads the quota again if a reading is due or `is_fresh` is set. The caller holds the lock. */
static struct quota *update(bool is_fresh)
{
	struct quota *latest = &state.latest;
	u64 now_ns = monotonic_ns();

	if (!state.read) {
		*latest = (struct quota){.room_bytes = UNLIMITED_BYTES,
					 .allowed_bytes = UNLIMITED_BYTES / 2,
					 .due_ns = UINT64_MAX};
		return latest;
	}
	if (!is_fresh && now_ns < latest->due_ns)
		return latest;
	struct memory_reading reading = state.read(state.context);

	if (now_ns > state.closed_ns + FREEING_NS)
		latest->closed_bytes = 0;
	latest->own_bytes = reading.own_bytes + state.outside_bytes;
	latest->room_bytes = reading.headroom_bytes + latest->own_bytes + latest->closed_bytes;
	latest->allowed_bytes = room_history_add(&state.history, latest->room_bytes, now_ns) / 2;
	latest->allowed_bytes = MAX(latest->allowed_bytes - latest->closed_bytes / 2, 0);
	latest->due_ns = now_ns + CLAMP((u64)MAX(latest->allowed_bytes - latest->own_bytes, 0) /
						FASTEST_FILL,
					MIN_READING_GAP_NS, MAX_READING_GAP_NS);
	return latest;
}

struct quota quota_read(bool is_fresh)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&state.lock);

	return *update(is_fresh);
}

static s64 spare_bytes(const struct quota *quota)
{
	return quota->allowed_bytes - quota->allowed_bytes / MARGIN_PARTS - quota->own_bytes;
}

s64 quota_spare_bytes(void)
{
	struct quota quota = quota_read(false);

	return spare_bytes(&quota);
}

bool quota_permits(s64 bytes, enum omission omission)
{
	if (bytes < LEAST_REFUSED_BYTES)
		return true;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&state.lock);
	struct quota *latest = update(false);
	bool is_spare = bytes <= spare_bytes(latest);

	latest->omissions |= (u32)!is_spare << omission;
	return is_spare;
}

void quota_note_omission(enum omission omission)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&state.lock);

	state.latest.omissions |= 1U << omission;
}

void quota_count_outside(s64 change_bytes)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&state.lock);

	state.outside_bytes += change_bytes;
	state.latest.own_bytes += change_bytes;
	if (change_bytes >= -LEAST_REFUSED_BYTES)
		return;
	state.latest.closed_bytes -= change_bytes;
	state.closed_ns = monotonic_ns();
}
