/* Which frame of a stack a report leads with. */
#include "symbol/source.h"
#include "unit.h"

#define PACKAGE "/usr/lib/python3.12/site-packages/torch/utils/data/worker.py"
#define SPAWN "/usr/lib/python3.12/multiprocessing/spawn.py"
#define INDUCTOR_NAME "/7k/c7kxq2m4v6z3b5n7w2y4e6r3t5u7i2o4p6a3s5d7f2g4h6j3k5l7.py"
#define MAX_FILES 4

TEST(generated_and_borrowed_code_does_not_lead)
{
	static const struct {
		const char *files[MAX_FILES]; /* innermost first */
		u32 lead;
	} cases[] = {
		{{"/tmp/torchinductor_ada" INDUCTOR_NAME, PACKAGE, "/app/train.py"}, 2},
		{{"/scratch/cache" INDUCTOR_NAME, PACKAGE, "/app/train.py"}, 2},
		{{"/app/io/cache.py", "/app/train.py"}, 0},
		{{PACKAGE, SPAWN, "<string>"}, 0},
		{{PACKAGE, "/app/data.py", SPAWN, "<string>"}, 1},
		{{PACKAGE, "<string>"}, 1},
		{{"<string>", "/app/train.py"}, 1},
	};
	struct catalog *catalog = catalog_open();

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		const struct frame *frames[MAX_FILES];
		u32 depth = 0;

		for (; depth < MAX_FILES && cases[i].files[depth]; depth++) {
			struct frame frame = {
				.kind = FRAME_PYTHON, .file = cases[i].files[depth], .line = 1};

			frame.origin = source_origin_of_python(frame.file);
			frames[depth] = catalog_frame(catalog, &frame);
		}
		assert_string_equal(catalog_stack(catalog, frames, depth, false)->lead->file,
				    cases[i].files[cases[i].lead]);
	}
	catalog_close(catalog);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(generated_and_borrowed_code_does_not_lead),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
