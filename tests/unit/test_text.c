/* Escaping and formatting. */
#include "base/text.h"
#include "unit.h"

TEST(names_from_a_target_stay_text)
{
	g_autoptr(GString) out = g_string_new(NULL);

	text_append_printable(out, "a\033[2J\n\xff\xe2\x80\xae 内存");
	assert_string_equal(out->str, "a\\x1b[2J\\x0a\\xff\\xe2\\x80\\xae 内存");
}

TEST(sizes_and_rates_read_well)
{
	assert_string_equal(format_size(512).text, "512 B");
	assert_string_equal(format_size(3 * MIB / 2).text, "1.50 MiB");
	assert_string_equal(format_size(MIB - 1).text, "1.00 MiB");
	assert_string_equal(format_size(-12 * KIB).text, "-12.0 KiB");
	assert_string_equal(format_rate(12.5 * MIB).text, "12.5 MiB/s");
	assert_string_equal(format_rate(3.0 * MIB / 3600).text, "3.00 MiB/h");
	assert_string_equal(format_duration(300).text, "5 min");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_from_a_target_stay_text),
		cmocka_unit_test(sizes_and_rates_read_well),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
