/* The ledger's sums, floors and peaks, against plain models. */
#include <math.h>

#include "bpf/abi.h"
#include "probe/budget.h"
#include "traced.h"
#include "unit.h"

enum {
	ADDRESSES = 3000
};

struct pair {
	u64 key, value;
};

TEST(a_table_agrees_with_an_array)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct table table = TABLE_OF(struct pair);
	g_autofree u64 *truth = g_new0(u64, 20000);

	/* It fills, then empties, so that it both grows and shrinks. */
	for (u64 step = 1; step < 400000; step++) {
		u64 index = g_rand_int_range(random, 0, 20000);
		struct pair *found = table_find(&table, (index + 1) * 4096);

		assert_int_equal(found ? found->value : 0, truth[index]);
		if (g_rand_double(random) < (step < 200000 ? 0.7 : 0.01)) {
			((struct pair *)table_put(&table, (index + 1) * 4096, NULL))->value = step;
			truth[index] = step;
		} else if (found) {
			table_remove(&table, found);
			truth[index] = 0;
		}
	}
	assert_true(table.capacity <= 8192);
	table_clear(&table);
}

static void add(struct traced *fixture, int line, struct live_block block)
{
	struct owner owner = {fixture->lines[line], LAYER_HEAP, .device = UNKNOWN};

	block.holding = allocations_holding(fixture->allocations, &owner);
	allocations_add(fixture->allocations, POOL_HEAP, &block);
}

TEST(peaks_and_floors_are_exact)
{
	g_auto(Traced) fixture = traced_open();
	g_autoptr(GRand) random = g_rand_new_with_seed(2);
	s64 sizes[ADDRESSES] = {0}, held[LINES] = {0}, at_peak[LINES] = {0}, floors[LINES] = {0};
	s64 total = 0, peak = 0;

	for (int step = 1; step <= 60000; step++) {
		int index = g_rand_int_range(random, 1, ADDRESSES), line = index % LINES;
		s64 size = sizes[index] ? 0 : g_rand_int_range(random, 1, 100000);

		if (size)
			add(&fixture, line, (struct live_block){index, size, .time_ns = step});
		else
			assert_true(allocations_remove(fixture.allocations, POOL_HEAP, index));
		held[line] += size - sizes[index];
		total += size - sizes[index];
		sizes[index] = size;
		floors[line] = MIN(floors[line], held[line]);
		if (total > peak) {
			peak = total;
			memcpy(at_peak, held, sizeof(held));
		}
		if (step % 5000)
			continue;
		g_autoptr(Snapshot) snapshot =
			traced_sample(&fixture, &(struct allocations_query){0});

		assert_int_equal(fixture.process.layers[LAYER_HEAP].peak_bytes, peak);
		array_for_each(const struct row, row, snapshot->rows) {
			assert_int_equal(row->bytes, held[line_of(row)]);
			assert_int_equal(row->peak_bytes, at_peak[line_of(row)]);
			assert_int_equal(row->floor_bytes, floors[line_of(row)]);
		}
		memcpy(floors, held, sizeof(held));
	}
}

TEST(young_blocks_are_counted_apart_and_not_listed)
{
	g_auto(Traced) fixture = traced_open();
	struct allocations_query query = {.now_ns = 1000, .older_ns = 500, .with_blocks = true};

	add(&fixture, 0, (struct live_block){1, 5 * GIB, .time_ns = 100});
	add(&fixture, 0, (struct live_block){2, 70, .time_ns = 900});
	g_autoptr(Snapshot) snapshot = traced_sample(&fixture, &query);
	const struct row *row = &g_array_index(snapshot->rows, struct row, 0);

	assert_int_equal(row->bytes, 5 * GIB + 70);
	assert_int_equal(row->young_bytes, 70);
	assert_int_equal(row->young_count, 1);
	assert_false(row->estimated);
	assert_int_equal(snapshot->blocks->len, 1);
	assert_int_equal(g_array_index(snapshot->blocks, struct block, 0).size_bytes, 5 * GIB);
}

/* One stack that holds 20 MiB in blocks of about `typical_bytes`, through BPF's own sampler. */
static double sampled_over_true(GRand *random, u32 typical_bytes, double *stated_error)
{
	g_auto(Traced) fixture = traced_open();
	s64 total = 0;

	for (u64 address = 1; total < 20 * MIB; address++) {
		u64 size = g_rand_int_range(random, 1, 2 * (int)typical_bytes);

		total += (s64)size;
		if (is_sampled(size, SAMPLED_SHIFT, g_rand_int(random)))
			add(&fixture, 0,
			    (struct live_block){address, size,
						.interval_bytes = 1 << SAMPLED_SHIFT});
	}
	g_autoptr(Snapshot) snapshot = traced_sample(&fixture, &(struct allocations_query){0});
	const struct row *row = &g_array_index(snapshot->rows, struct row, 0);

	*stated_error = (double)row->error_bytes / (double)total;
	return (double)row->bytes / (double)total;
}

TEST(sampling_has_no_bias_and_knows_its_error)
{
	static const u32 sizes[] = {200, 3000, 16384, 100000};
	g_autoptr(GRand) random = g_rand_new_with_seed(3);
	enum {
		RUNS = 60
	};

	for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
		double sum = 0, squares = 0, stated = 0, stated_squares = 0;

		for (int run = 0; run < RUNS; run++) {
			double error = sampled_over_true(random, sizes[i], &stated) - 1;

			assert_true(fabs(error) < 0.1);
			sum += error;
			squares += error * error;
			stated_squares += stated * stated;
		}
		stated = sqrt(stated_squares / RUNS);
		assert_true(fabs(sum / RUNS) < 3 * stated / sqrt(RUNS));
		assert_true(fabs(log(sqrt(squares / RUNS) / stated)) < log(1.5));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_table_agrees_with_an_array),
		cmocka_unit_test(peaks_and_floors_are_exact),
		cmocka_unit_test(young_blocks_are_counted_apart_and_not_listed),
		cmocka_unit_test(sampling_has_no_bias_and_knows_its_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
