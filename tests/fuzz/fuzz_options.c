/* Each line of the input is one argument. */
#include "cli/options.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	g_autofree char *arguments = g_strndup((const char *)data, size);
	g_autofree char *text = g_strconcat("memleak-gpu\n", arguments, NULL);
	g_auto(GStrv) argv = g_strsplit(text, "\n", -1);
	struct options options;

	if (options_parse((int)g_strv_length(argv), argv, &options))
		return 0;
	if (options.command == COMMAND_WATCH) {
		g_assert_true(options.target.kind != TARGET_NONE && options.interval_s > 0);
		g_assert_true(options.target.kind != TARGET_COMMAND || options.target.argv[0]);
		g_assert_true(options.min_size_bytes <= options.max_size_bytes &&
			      options.view.layers);
	}
	options_clear(&options);
	return 0;
}
