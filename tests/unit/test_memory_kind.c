/* Telling what a range of memory is for. */
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/range_kind.h"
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

static char *map_two_heaps(void)
{
	return mmap(NULL, 2 * HEAP_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		    0);
}

static void write_header(u64 *heap)
{
	const u64 header[] = {(u64)heap + 48, 0, 4 * PAGE_BYTES, 4 * PAGE_BYTES};

	memcpy(heap, header, sizeof(header));
}

TEST(alignment_alone_does_not_make_a_heap)
{
	char *area = map_two_heaps();
	u64 *words = (u64 *)(area + -(u64)area % HEAP_BYTES);

	assert_int_equal(kind_at((u64)words), MEMORY_OWN_MAPPING);
	memset(words, 1, PAGE_BYTES);
	assert_int_equal(kind_at((u64)words), MEMORY_OWN_MAPPING);
	write_header(words);
	assert_int_equal(kind_at((u64)words), MEMORY_HEAP);
	munmap(area, 2 * HEAP_BYTES);
}

static enum memory_kind kind_of_reserved(u64 start, const struct proc_mapping *before, u64 *end)
{
	struct remote memory = remote_of_process(getpid());
	struct kind_hints hints = {.pid = getpid(), .memory = &memory, .before = before};
	struct proc_mapping mapping = {.start = start, .end = *end, .path = ""};

	return memory_kind_of_range(&hints, &mapping, start, end);
}

TEST(reserved_space_is_heap_only_as_the_rest_of_one)
{
	char *area = map_two_heaps();
	u64 base = (u64)area + -(u64)area % HEAP_BYTES, start = base + 4 * PAGE_BYTES;
	struct proc_mapping used = {.start = base, .end = start, .writable = true, .path = ""};
	u64 end = base + HEAP_BYTES;

	assert_int_equal(kind_of_reserved(start, &used, &end), MEMORY_OWN_MAPPING);
	write_header((u64 *)base);
	assert_int_equal(kind_of_reserved(start, NULL, &end), MEMORY_OWN_MAPPING);
	/* The kernel has merged it with a stack's guard page. */
	end += PAGE_BYTES;
	assert_int_equal(kind_of_reserved(start, &used, &end), MEMORY_HEAP);
	assert_int_equal(end, base + HEAP_BYTES);
	used.inode = 1;
	assert_int_equal(kind_of_reserved(start, &used, &end), MEMORY_OWN_MAPPING);
	munmap(area, 2 * HEAP_BYTES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(alignment_alone_does_not_make_a_heap),
		cmocka_unit_test(reserved_space_is_heap_only_as_the_rest_of_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
