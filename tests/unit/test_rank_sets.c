/* Sets of ranks, as text. */
#include "model/ranks.h"
#include "unit.h"

#define RANK_COUNT 70

TEST(any_set_survives_its_text)
{
	g_autoptr(GRand) chance = g_rand_new_with_seed(28);

	for (int round = 0; round < 200; round++) {
		g_autoptr(GArray) numbers = array_new(s32);
		bool is_in[RANK_COUNT] = {false};
		u32 next = 0;

		for (int i = 0; i < round; i++) {
			s32 number = g_rand_int_range(chance, 0, RANK_COUNT);

			is_in[number] = true;
			g_array_append_val(numbers, number);
		}
		g_autofree char *text = rank_set_format(numbers);
		g_autoptr(GArray) parsed = rank_set_parse(text);

		for (s32 number = 0; number < RANK_COUNT; number++)
			if (is_in[number])
				assert_int_equal(g_array_index(parsed, s32, next++), number);
		assert_int_equal(parsed->len, next);
	}
}

TEST(text_from_a_file_expands_to_a_bounded_set)
{
	g_autoptr(GArray) huge = rank_set_parse("0-99999999999999999999999,0-9999999");
	g_autoptr(GArray) broken = rank_set_parse("3,9-4,x,7");

	assert_int_equal(huge->len, 1 << 16);
	assert_int_equal(broken->len, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_set_survives_its_text),
		cmocka_unit_test(text_from_a_file_expands_to_a_bounded_set),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
