/* A made-up machine, with processes, frames and a clock of its own, that tells facts to books. */
#pragma once

#include <sys/mman.h>

#include "tracker/make_snapshot.h"
#include "unit.h"

enum {
	FIRST_PID = 100,
	MOST_MEMBERS = 64,
	LINES = 5,
	REGIONS = 4,
	CHUNKS = REGIONS * REGION_SLOTS,
	MOST_FRAMES = 1 << 16,
};

#define BASE 0x7f0000000000ULL

/* A process. It has all of a chunk or none of it, so that the sampled page tells the truth. */
struct member {
	u32 serial, family;
	bool is_live;
	u32 frames[CHUNKS]; /* 0 where it has none */
};

typedef struct world {
	GRand *random;
	struct catalog *catalog;
	struct tracker *tracker;
	struct snapshot *snapshot;
	struct trace lines[LINES + 1]; /* line 0 stands for no stack */
	struct member members[MOST_MEMBERS];
	u32 member_count, frame_count;
	u8 sharers[MOST_FRAMES];
	u64 now_ns;
} World;

#define for_each_live(member, world)                                                               \
	for (struct member *member = (world)->members;                                             \
	     member < (world)->members + (world)->member_count; member++)                          \
		if (member->is_live)

static inline struct world *world_open(u32 seed)
{
	struct world *world = g_new0(struct world, 1);

	world->random = g_rand_new_with_seed(seed);
	world->catalog = catalog_open();
	world->now_ns = NS_PER_S;
	for (u32 line = 0; line <= LINES; line++) {
		const struct frame *frame = catalog_frame(
			world->catalog,
			&(struct frame){.function = "work", .file = "job.c", .line = line});

		world->lines[line].stack = catalog_stack(world->catalog, &frame, 1, false);
	}
	world->tracker = tracker_open(&(struct tracker_options){.layers = ALL_LAYERS,
								.sample_rate = 1,
								.max_size_bytes = UINT64_MAX,
								.follows_cgroup = true,
								.no_trace = world->lines});
	return world;
}

static inline void world_close(struct world *world)
{
	snapshot_unref(world->snapshot);
	tracker_close(world->tracker);
	catalog_close(world->catalog);
	g_rand_free(world->random);
	g_free(world);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(World, world_close)

static inline u32 pick(struct world *world, u32 count)
{
	return g_rand_int(world->random) % count;
}

/* NULL if none is live. */
static inline struct member *pick_live(struct world *world)
{
	struct member *picked = NULL;
	u32 count = 0;

	for_each_live(member, world) picked = pick(world, ++count) ? picked : member;
	return picked;
}

static inline pid_t pid_of(const struct member *member)
{
	return (pid_t)(FIRST_PID + member->serial - 1);
}

/* `member` is NULL for a fact about the whole watch. */
static inline void tell(struct world *world, const struct member *member, struct fact fact)
{
	fact.time_ns = world->now_ns += NS_PER_MS;
	fact.serial = member ? member->serial : 0;
	tracker_apply(world->tracker, &fact);
}

static inline const struct snapshot *take_snapshot(struct world *world)
{
	snapshot_unref(world->snapshot);
	world->snapshot =
		tracker_snapshot(world->tracker, &(struct tracker_query){.now_ns = world->now_ns});
	return world->snapshot;
}

static inline s64 bytes_at(const struct snapshot *snapshot, const struct member *member,
			   enum layer layer, u32 line)
{
	s64 bytes = 0;

	array_for_each(const struct row, row, snapshot->rows)
		if (row->pid == pid_of(member) && row->layer == layer &&
		    row->stack->lead->line == line)
			bytes += row->bytes;
	return bytes;
}

/* By a fork of `parent`, or from outside if that is NULL. */
static inline struct member *arrive(struct world *world, const struct member *parent)
{
	struct member *member = &world->members[world->member_count++];

	assert_in_range(world->member_count, 1, MOST_MEMBERS);
	*member = parent ? *parent : (struct member){.family = world->member_count};
	member->serial = world->member_count;
	member->is_live = true;
	for (u32 chunk = 0; chunk < CHUNKS; chunk++)
		world->sharers[member->frames[chunk]]++;
	if (parent)
		tell(world, parent, (struct fact){.kind = FACT_FORKING});
	tell(world, member,
	     (struct fact){FACT_ARRIVED, .arrival = {pid_of(member), parent ? parent->serial : 0}});
	if (!parent)
		tell(world, member,
		     (struct fact){FACT_RANGE_SEEN, .range = {BASE, BASE + CHUNKS * CHUNK_BYTES,
							      .kind = MEMORY_OWN_MAPPING}});
	return member;
}

static inline void drop_frame(struct world *world, struct member *member, u32 chunk)
{
	world->sharers[member->frames[chunk]]--;
	member->frames[chunk] = 0;
}

static inline void leave(struct world *world, struct member *member)
{
	for (u32 chunk = 0; chunk < CHUNKS; chunk++)
		drop_frame(world, member, chunk);
	member->is_live = false;
	tell(world, member, (struct fact){.kind = FACT_EXITED});
}

/* Returns whether the write faults. At line 0 the fault goes unseen. */
static inline bool write_chunk(struct world *world, struct member *member, u32 chunk, u32 line)
{
	u32 frame = member->frames[chunk];
	struct fault_event event = {.event.flags = FLAG_WRITE | (frame ? FLAG_PRESENT : 0),
				    .address = sampled_page(BASE + chunk * CHUNK_BYTES),
				    .time_ns = world->now_ns};

	if (frame && world->sharers[frame] == 1)
		return false;
	drop_frame(world, member, chunk);
	assert_in_range(++world->frame_count, 1, MOST_FRAMES - 1);
	member->frames[chunk] = world->frame_count;
	world->sharers[world->frame_count] = 1;
	if (line)
		tell(world, member,
		     (struct fact){FACT_FAULT, .fault = {&event, &world->lines[line]}});
	return true;
}

/* As madvise(MADV_DONTNEED) does. */
static inline void discard(struct world *world, struct member *member, u32 first, u32 end)
{
	struct mapping_event event = {.address = BASE + first * CHUNK_BYTES,
				      .size_bytes = (end - first) * CHUNK_BYTES,
				      .time_ns = world->now_ns,
				      .call = CALL_DISCARD};

	for (u32 chunk = first; chunk < end; chunk++)
		drop_frame(world, member, chunk);
	tell(world, member, (struct fact){FACT_MAPPING, .mapping.event = &event});
}

/* What the kernel would say. */
static inline struct memory_usage usage_of(const struct world *world, const struct member *member)
{
	struct memory_usage usage = {0};

	for (u32 chunk = 0; chunk < CHUNKS; chunk++) {
		if (!member->frames[chunk])
			continue;
		usage.anonymous_bytes += CHUNK_BYTES;
		usage.resident_bytes += (s64)CHUNK_BYTES / world->sharers[member->frames[chunk]];
	}
	return usage;
}

static inline struct process_scan scan_of(const struct world *world, const struct member *member)
{
	struct process_scan scan = {.serial = member->serial,
				    .regions = array_new(struct region_scan),
				    .usage = usage_of(world, member)};

	for (u32 i = 0; i < REGIONS; i++) {
		struct region_scan region = {.start = BASE + i * REGION_BYTES};

		for (u32 slot = 0; slot < REGION_SLOTS; slot++) {
			u32 frame = member->frames[i * REGION_SLOTS + slot];

			if (frame)
				region.pages[slot] = (struct page_state){
					.frame = frame,
					.is_there = true,
					.is_anonymous = true,
					.is_exclusive = world->sharers[frame] == 1};
		}
		g_array_append_val(scan.regions, region);
	}
	return scan;
}

static inline void scan_all(struct world *world)
{
	for (u32 family = 1; family <= world->member_count; family++) {
		g_autoptr(GArray) scans = array_new(struct process_scan);

		for_each_live(member, world)
		{
			if (member->family != family)
				continue;
			struct process_scan scan = scan_of(world, member);

			g_array_append_val(scans, scan);
		}
		tell(world, NULL, (struct fact){FACT_SCAN, .scans = scans});
		array_for_each(struct process_scan, scan, scans)
			g_array_unref(scan->regions);
	}
	tell(world, NULL, (struct fact){.kind = FACT_SCANS_SETTLED});
}

/* A process that has been running, and has that many writes behind it. */
static inline struct member *join(struct world *world, u32 writes)
{
	struct member *member = arrive(world, NULL);

	while (writes--)
		write_chunk(world, member, pick(world, CHUNKS), 0);
	tell(world, member, (struct fact){.kind = FACT_FOUND_RUNNING});
	scan_all(world);
	return member;
}
