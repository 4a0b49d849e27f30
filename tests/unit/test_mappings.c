/* The books of an address space, against a plain model. */
#include "traced.h"
#include "tracker/mappings.h"
#include "unit.h"

enum {
	PAGES = 400,
	NOBODY = -1
};

#define BASE (1ULL << 40)

static void apply(struct mappings *mappings, struct mapping_event event, struct trace *trace)
{
	if (mappings_complete(mappings, &event))
		mappings_apply(mappings, &event, trace);
}

static void set_owner(int *owners, int first, int count, int line)
{
	for (int page = first; page < first + count; page++)
		owners[page] = line;
}

static void check(struct traced *fixture, const int *owners)
{
	g_autoptr(Snapshot) snapshot = traced_sample(fixture, &(struct allocations_query){0});
	s64 bytes[LINES] = {0};

	array_for_each(const struct row, row, snapshot->rows)
		bytes[line_of(row)] += row->bytes;
	for (int page = 0; page < PAGES; page++)
		if (owners[page] != NOBODY)
			bytes[owners[page]] -= PAGE_BYTES;
	for (int line = 0; line < LINES; line++)
		assert_int_equal(bytes[line], 0);
}

TEST(any_series_of_calls_agrees_with_a_page_table)
{
	g_auto(Traced) fixture = traced_open();
	g_autoptr(GRand) random = g_rand_new_with_seed(4);
	struct mappings *mappings = mappings_open(fixture.allocations, NULL);
	int owners[PAGES], moved[PAGES];

	set_owner(owners, 0, PAGES, NOBODY);
	for (int step = 0; step < 5000; step++) {
		int line = g_rand_int_range(random, 0, LINES),
		    call = g_rand_int_range(random, 0, 3);
		int first = g_rand_int_range(random, 0, PAGES - 40),
		    count = g_rand_int_range(random, 1, 40);
		int old_first = g_rand_int_range(random, 0, PAGES - 40),
		    old_count = g_rand_int_range(random, 1, 40);
		struct mapping_event event = {
			.call = call == 0   ? CALL_MMAP
				: call == 1 ? CALL_MUNMAP
					    : CALL_MREMAP,
			.address = BASE + first * PAGE_BYTES,
			.size_bytes = count * PAGE_BYTES - 100,
			.old_address = BASE + old_first * PAGE_BYTES,
			.old_size_bytes = old_count * PAGE_BYTES,
		};

		apply(mappings, event, fixture.lines[line]);
		memcpy(moved, owners + old_first, old_count * sizeof(int));
		if (event.call == CALL_MREMAP)
			set_owner(owners, old_first, old_count, NOBODY);
		set_owner(owners, first, count, event.call == CALL_MUNMAP ? NOBODY : line);
		if (event.call == CALL_MREMAP)
			memcpy(owners + first, moved, MIN(count, old_count) * sizeof(int));
		check(&fixture, owners);
	}
	mappings_close(mappings);
}

TEST(the_break_counts_only_what_moves_it)
{
	g_auto(Traced) fixture = traced_open();
	struct mappings *mappings = mappings_open(fixture.allocations, NULL);
	static const u64 breaks[] = {BASE, BASE + 5 * MIB, BASE + 9 * MIB, BASE + 9 * MIB,
				     BASE + 7 * MIB};

	for (size_t i = 0; i < G_N_ELEMENTS(breaks); i++)
		apply(mappings, (struct mapping_event){.call = CALL_BRK, .address = breaks[i]},
		      fixture.lines[0]);
	assert_int_equal(allocations_total(fixture.allocations, LAYER_MMAP), 7 * MIB);
	assert_int_equal(allocations_blocks(fixture.allocations, POOL_MAPPINGS)->count, 1);
	assert_int_equal(mappings_find(mappings, BASE + MIB)->kind, MEMORY_HEAP);
	assert_null(mappings_find(mappings, BASE + 8 * MIB));
	mappings_close(mappings);
}

TEST(an_unmap_that_the_kernel_will_refuse_removes_nothing)
{
	g_auto(Traced) fixture = traced_open();
	struct mappings *mappings = mappings_open(fixture.allocations, NULL);

	apply(mappings,
	      (struct mapping_event){.call = CALL_MMAP, .address = BASE, .size_bytes = MIB},
	      fixture.lines[0]);
	apply(mappings,
	      (struct mapping_event){
		      .call = CALL_MUNMAP, .address = BASE, .size_bytes = -PAGE_BYTES},
	      NULL);
	apply(mappings,
	      (struct mapping_event){
		      .call = CALL_MUNMAP, .address = BASE, .size_bytes = 1ULL << 60},
	      NULL);
	assert_int_equal(allocations_total(fixture.allocations, LAYER_MMAP), MIB);
	mappings_close(mappings);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_series_of_calls_agrees_with_a_page_table),
		cmocka_unit_test(the_break_counts_only_what_moves_it),
		cmocka_unit_test(an_unmap_that_the_kernel_will_refuse_removes_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
