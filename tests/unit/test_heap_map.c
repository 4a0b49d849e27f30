/* Lists the blocks of a made-up heap of a thread, which may have changed size meanwhile. */
#include "unit.h"

#include "census/heap_map.h"
#include "runtime/glibc/chunks.h"

#define HEAP_START (256 * MIB) /* aligned for a thread's heap */
#define CHUNK_BYTES (8 * KIB)
#define CHUNKS 32
#define HEAP_BYTES (CHUNKS * CHUNK_BYTES)
#define FIRST_CHUNK 48

static bool read_heap(const struct remote *self, u64 address, void *out, size_t size)
{
	if (address - HEAP_START > HEAP_BYTES || size > HEAP_BYTES - (address - HEAP_START))
		return false;
	memcpy(out, (const u8 *)self->context + (address - HEAP_START), size);
	return true;
}

static void count_used(void *count, const struct heap_block *block)
{
	*(u32 *)count += block->state == BLOCK_IN_HEAP;
}

/* The blocks in use, if the heap's mapping had this size when the mappings were read. */
static u32 blocks_found(u64 mapped_bytes)
{
	g_autofree u64 *words = g_malloc0(HEAP_BYTES);
	struct remote memory = {.read = read_heap, .context = words};
	struct resident_map resident = resident_map_open();
	struct proc_maps maps;
	struct heap_map heap;
	u32 count = 0;

	words[0] = HEAP_START;
	words[2] = words[3] = HEAP_BYTES;
	for (u64 at = FIRST_CHUNK; at < HEAP_BYTES; at += CHUNK_BYTES)
		words[at / sizeof(u64) + 1] = MIN(CHUNK_BYTES, HEAP_BYTES - at) | 1;
	proc_parse_maps(g_strdup_printf("%" PRIx64 "-%" PRIx64 " rw-p 00000000 00:00 0\n",
					(u64)HEAP_START, (u64)HEAP_START + mapped_bytes),
			&maps);
	resident_map_add(&resident, HEAP_START, 1);
	heap_map_read(&(struct heap_sources){&memory, &memory, &maps, &resident, 0, 1000, NULL},
		      NULL, &heap);
	heap_map_visit_runs(&heap, count_used, &count);
	heap_map_clear(&heap);
	proc_maps_clear(&maps);
	resident_map_close(&resident);
	return count;
}

TEST(a_heap_at_rest_has_every_chunk_but_its_top)
{
	assert_int_equal(blocks_found(HEAP_BYTES), CHUNKS - 1);
}

TEST(a_heap_that_has_grown_since_its_mapping_was_read_keeps_its_older_chunks)
{
	assert_int_equal(blocks_found(HEAP_BYTES - 4 * CHUNK_BYTES), CHUNKS - 5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_heap_at_rest_has_every_chunk_but_its_top),
		cmocka_unit_test(
			a_heap_that_has_grown_since_its_mapping_was_read_keeps_its_older_chunks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
