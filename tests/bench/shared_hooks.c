/*
 * Loads our programs and watches nobody. A line on stdin says which of the machine-wide hooks are
 * attached: `faults`, `calls` or `none`.
 */
#include <stdio.h>

#include "probe/bpf_object.h"
#include "probe/links.h"

int main(void)
{
	struct kernel_options options = {
		.pages = true, .mappings = true, .max_blocks = 1, .ring_bytes = MIB};
	struct closer *closer = closer_open();
	struct features features;
	struct kernel *kernel;
	char line[16];

	if (features_obstacle().error)
		return 1;
	features_probe(closer, &features);
	if (kernel_open(&options, &features, closer, &kernel, &(char *){NULL}))
		return 1;
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (printf("ready\n"); fgets(line, sizeof(line), stdin); printf("done\n")) {
		enum source source = g_str_equal(line, "faults\n") ? SOURCE_PAGES : SOURCE_MAPPINGS;

		kernel_detach_hooks(kernel, SOURCE_PAGES);
		kernel_detach_hooks(kernel, SOURCE_MAPPINGS);
		if (!g_str_equal(line, "none\n") && kernel_attach_hooks(kernel, source))
			return 1;
	}
	return 0;
}
