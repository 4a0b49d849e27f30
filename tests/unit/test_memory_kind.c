#include <sys/mman.h>
#include <unistd.h>

#include "track/memory_kind.h"
#include "unit.h"

#define HEAP_BYTES (64 * MIB)

static enum memory_kind kind_at(u64 start)
{
	struct remote memory = remote_of_process(getpid());
	struct kind_hints hints = {.pid = getpid(), .memory = &memory};
	struct proc_mapping mapping = {
		.start = start, .end = start + 4 * PAGE_BYTES, .writable = true, .path = ""};
	u64 end = mapping.end;

	return memory_kind_of_range(&hints, &mapping, start, &end);
}

TEST(alignment_alone_does_not_make_a_heap)
{
	char *area = mmap(NULL, 2 * HEAP_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0);
	u64 *words = (u64 *)(area + -(u64)area % HEAP_BYTES);
	const u64 header[] = {(u64)words + 48, 0, 4 * PAGE_BYTES, 4 * PAGE_BYTES};

	assert_int_equal(kind_at((u64)words), MEMORY_OWN_MAPPING);
	memset(words, 1, PAGE_BYTES);
	assert_int_equal(kind_at((u64)words), MEMORY_OWN_MAPPING);
	memcpy(words, header, sizeof(header));
	assert_int_equal(kind_at((u64)words), MEMORY_HEAP);
	munmap(area, 2 * HEAP_BYTES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(alignment_alone_does_not_make_a_heap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
