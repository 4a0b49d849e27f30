/* The books against a made-up machine, over seeded random histories. */
#include "tracker_fixture.h"

#define SEEDS 40
#define STEPS 400
#define BLOCKS 16
/* The kernel's proportional figures round down, by less than a byte for each page that is mapped.
 */
#define ROUNDING_BYTES (MOST_MEMBERS * CHUNKS)

#define assert_close(value, expected)                                                              \
	assert_in_range(llabs((value) - (expected)), 0, ROUNDING_BYTES)

/* Membership */

struct heap {
	s64 sizes[BLOCKS];
	u32 lines[BLOCKS];
};

static void change_block(struct world *world, const struct member *member, struct heap *heap)
{
	u32 index = pick(world, BLOCKS), line = 1 + pick(world, LINES);
	struct block_fact block = {SOURCE_HEAP, BASE + index * MIB,
				   .size_bytes = 1 + pick(world, 999),
				   .trace = &world->lines[line]};
	bool frees = !pick(world, 3);

	tell(world, member, (struct fact){frees ? FACT_BLOCK_FREED : FACT_BLOCK, .block = block});
	heap->sizes[index] = frees ? 0 : (s64)block.size_bytes;
	heap->lines[index] = line;
}

static void assert_holds(const struct snapshot *snapshot, const struct member *member,
			 const struct heap *heap)
{
	s64 bytes[LINES + 1] = {0};

	for (u32 i = 0; i < BLOCKS; i++)
		bytes[heap->lines[i]] += heap->sizes[i];
	for (u32 line = 0; line <= LINES; line++)
		assert_int_equal(bytes_at(snapshot, member, LAYER_HEAP, line), bytes[line]);
}

static void assert_members(struct world *world, const struct heap *heaps)
{
	const struct snapshot *snapshot = take_snapshot(world);
	u32 count = 0;

	for_each_live(member, world)
	{
		assert_true(count < snapshot->processes->len);
		assert_int_equal(g_array_index(snapshot->processes, struct process, count++).serial,
				 member->serial);
		assert_holds(snapshot, member, &heaps[member->serial - 1]);
	}
	assert_int_equal(snapshot->processes->len, count);
	assert_int_equal(tracker_live_count(world->tracker), count);
	array_for_each(const struct row, row, snapshot->rows)
		assert_non_null(snapshot_process(snapshot, row->pid));
}

TEST(a_snapshot_has_the_live_processes_and_what_each_holds)
{
	for (u32 seed = 0; seed < SEEDS; seed++) {
		g_autoptr(World) world = world_open(seed);
		struct heap heaps[MOST_MEMBERS] = {0};

		arrive(world, NULL);
		for (u32 step = 0; step < STEPS; step++) {
			struct member *any = &world->members[pick(world, world->member_count)];
			u32 act = pick(world, 20);

			if (act == 0)
				arrive(world, pick(world, 2) ? pick_live(world) : NULL);
			else if (act == 1 && any->is_live)
				leave(world, any);
			else if (act == 2 && !any->is_live)
				tell(world, any, (struct fact){.kind = FACT_REMOVED});
			else if (act == 3)
				tracker_evict_stacks(world->tracker);
			else if (act == 4)
				tell(world, NULL, (struct fact){.kind = FACT_SAMPLED});
			else /* Events can come after their process has gone. */
				change_block(world, any, &heaps[any->serial - 1]);
			assert_members(world, heaps);
		}
	}
}

TEST(the_last_snapshot_has_what_a_process_held_at_its_end)
{
	g_autoptr(World) world = world_open(1);
	struct member *member = arrive(world, NULL);
	struct heap heap = {0};

	for (u32 step = 0; step < BLOCKS; step++)
		change_block(world, member, &heap);
	leave(world, member);
	assert_int_equal(take_snapshot(world)->processes->len, 0);
	g_autoptr(Snapshot) last = tracker_snapshot(
		world->tracker, &(struct tracker_query){.now_ns = world->now_ns, .is_last = true});

	assert_true(snapshot_process(last, pid_of(member))->exited);
	assert_holds(last, member, &heap);
}

TEST(taking_a_snapshot_changes_nothing)
{
	g_autoptr(World) looked_at = world_open(1), left_alone = world_open(1);
	struct heap heap = {0};

	arrive(looked_at, NULL);
	arrive(left_alone, NULL);
	for (u32 step = 0; step < STEPS; step++) {
		change_block(looked_at, looked_at->members, &heap);
		change_block(left_alone, left_alone->members, &heap);
		take_snapshot(looked_at);
	}
	const GArray *rows = take_snapshot(looked_at)->rows,
		     *others = take_snapshot(left_alone)->rows;

	assert_int_equal(rows->len, LINES);
	assert_int_equal(others->len, LINES);
	for (u32 i = 0; i < LINES; i++) {
		const struct row *row = &g_array_index(rows, struct row, i);
		const struct row *other = &g_array_index(others, struct row, i);

		assert_int_equal(row->bytes, other->bytes);
		assert_int_equal(row->floor_bytes, other->floor_bytes);
		assert_int_equal(row->peak_bytes, other->peak_bytes);
	}
}

/* Pages */

static void discard_some(struct world *world, struct member *member)
{
	u32 first = pick(world, CHUNKS), end = first + 1 + pick(world, 12);

	discard(world, member, first, MIN(end, CHUNKS));
}

TEST(a_page_belongs_to_the_line_that_brought_it_in)
{
	for (u32 seed = 0; seed < SEEDS; seed++) {
		g_autoptr(World) world = world_open(seed);
		struct member *member = join(world, CHUNKS / 2);
		u32 touchers[CHUNKS] = {0};

		for (u32 step = 0; step < STEPS; step++) {
			u32 chunk = pick(world, CHUNKS), line = 1 + pick(world, LINES),
			    act = pick(world, 20);
			s64 bytes[LINES + 1] = {0};

			if (act < 2)
				discard_some(world, member);
			else if (act == 2)
				scan_all(world);
			else if (act == 3)
				tracker_evict_stacks(world->tracker);
			else if (write_chunk(world, member, chunk, line))
				touchers[chunk] = line;
			for (chunk = 0; chunk < CHUNKS; chunk++)
				bytes[touchers[chunk]] += member->frames[chunk] ? CHUNK_BYTES : 0;
			take_snapshot(world);
			for (line = 1; line <= LINES; line++)
				assert_int_equal(
					bytes_at(world->snapshot, member, LAYER_PAGES, line),
					bytes[line]);
		}
	}
}

TEST(a_scan_makes_up_for_events_that_went_unseen)
{
	for (u32 seed = 0; seed < SEEDS; seed++) {
		g_autoptr(World) world = world_open(seed);
		struct member *member = join(world, 0);

		for (u32 round = 0; round < 10; round++) {
			s64 bytes = 0;

			for (u32 step = 0; step < 30; step++) {
				write_chunk(world, member, pick(world, CHUNKS), pick(world, LINES));
				drop_frame(world, member, pick(world, CHUNKS));
			}
			scan_all(world);
			for (u32 line = 0; line <= LINES; line++)
				bytes += bytes_at(take_snapshot(world), member, LAYER_PAGES, line);
			assert_int_equal(bytes, usage_of(world, member).anonymous_bytes);
		}
	}
}

TEST(a_write_after_a_fork_is_a_copy_by_the_line_that_wrote)
{
	g_autoptr(World) world = world_open(1);
	struct member *parent = join(world, 0);

	for (u32 chunk = 0; chunk < 10; chunk++)
		write_chunk(world, parent, chunk, 1);
	scan_all(world);
	struct member *child = arrive(world, parent);

	for (u32 chunk = 0; chunk < 3; chunk++)
		write_chunk(world, child, chunk, 2);
	scan_all(world);
	take_snapshot(world);
	assert_int_equal(bytes_at(world->snapshot, parent, LAYER_PAGES, 1), 10 * CHUNK_BYTES);
	assert_int_equal(bytes_at(world->snapshot, child, LAYER_PAGES, 1), 0);
	assert_int_equal(bytes_at(world->snapshot, child, LAYER_PAGES, 2), 3 * CHUNK_BYTES);
	assert_int_equal(world->snapshot->account.copy_on_write_bytes, 3 * CHUNK_BYTES);
	assert_int_equal(world->snapshot->account.growth_bytes, 13 * CHUNK_BYTES);
}

/* The account */

static void live_a_little(struct world *world, s64 *brought_bytes)
{
	struct member *member = pick_live(world);
	u32 act = pick(world, 40);

	if (!member || act == 0) {
		member = join(world, pick(world, CHUNKS));
		brought_bytes[member->family] = usage_of(world, member).resident_bytes;
	} else if (act == 1) {
		arrive(world, member);
	} else if (act == 2) {
		leave(world, member);
	} else if (act < 7) {
		discard_some(world, member);
	} else {
		write_chunk(world, member, pick(world, CHUNKS), pick(world, LINES));
	}
}

/* What a latecomer brought is no growth, and goes with the last of its family. */
static s64 true_growth_bytes(struct world *world, s64 first_bytes, const s64 *brought_bytes)
{
	bool has_counted[MOST_MEMBERS + 1] = {0};
	s64 bytes = -first_bytes;

	for_each_live(member, world)
	{
		bytes += usage_of(world, member).resident_bytes;
		bytes -= has_counted[member->family] ? 0 : brought_bytes[member->family];
		has_counted[member->family] = true;
	}
	return bytes;
}

TEST(the_account_is_the_kernels_through_forks_exits_and_joins)
{
	for (u32 seed = 0; seed < SEEDS; seed++) {
		g_autoptr(World) world = world_open(seed);
		s64 first_bytes = usage_of(world, join(world, CHUNKS)).resident_bytes;
		s64 brought_bytes[MOST_MEMBERS + 1] = {0};

		tell(world, NULL, (struct fact){.kind = FACT_ATTACHED});
		for (u32 step = 0; step < STEPS; step++) {
			live_a_little(world, brought_bytes);
			if (pick(world, 8))
				continue;
			/* Some scans come at rest, and some straight after a fork or an exit. */
			world->now_ns += pick(world, 2) * 2 * NS_PER_S;
			scan_all(world);
			struct account account = take_snapshot(world)->account;

			assert_close(account.growth_bytes,
				     true_growth_bytes(world, first_bytes, brought_bytes));
			assert_close(account.unexplained_bytes, 0);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_snapshot_has_the_live_processes_and_what_each_holds),
		cmocka_unit_test(the_last_snapshot_has_what_a_process_held_at_its_end),
		cmocka_unit_test(taking_a_snapshot_changes_nothing),
		cmocka_unit_test(a_page_belongs_to_the_line_that_brought_it_in),
		cmocka_unit_test(a_scan_makes_up_for_events_that_went_unseen),
		cmocka_unit_test(a_write_after_a_fork_is_a_copy_by_the_line_that_wrote),
		cmocka_unit_test(the_account_is_the_kernels_through_forks_exits_and_joins),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
