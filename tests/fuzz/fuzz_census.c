/* The readers of heaps, classes, tensors and arrays, and a whole census, on memory that is the
 * input. */
#include "census/census.h"
#include "runtime/arrow/buffer.h"
#include "runtime/cpython/pools.h"
#include "runtime/glibc/chunks.h"
#include "runtime/numpy/array.h"

/* So low that the fuzzer comes upon pointers into it. */
#define BASE 0x10000
#define MEMORY_BYTES (16 * KIB)
#define MAPS                                                                                       \
	"00010000-00013000 rw-p 00000000 00:00 0 [heap]\n00013000-00014000 rw-p 00001000 08:01 7 " \
	"/lib/a.so\n"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

/* The input repeats, so a few bytes of it make a whole heap of chunks. */
static bool read_input(const struct remote *self, u64 address, void *out, size_t size)
{
	if (address - BASE > MEMORY_BYTES || size > MEMORY_BYTES - (address - BASE))
		return false;
	memcpy(out, (const u8 *)self->context + (address - BASE), size);
	return true;
}

static void check_chunk(void *end, struct address_range range, G_GNUC_UNUSED bool is_free)
{
	g_assert(*(u64 *)end <= range.start && range.start < range.end &&
		 range.end <= BASE + MEMORY_BYTES);
	*(u64 *)end = range.end;
}

static void try_readers(const struct remote *memory, const struct cpython_layout *layout)
{
	struct torch_storage storage;
	struct array_shape shape;
	struct numpy_array array;
	struct python_pool pool;
	struct cxx_class class;

	glibc_visit_chunks(memory, (struct address_range){BASE, BASE + MEMORY_BYTES}, check_chunk,
			   &(u64){0});
	if (python_pool_read(memory, BASE, MEMORY_BYTES, &pool))
		g_assert((u64)pool.slot_count * pool.slot_bytes <= MEMORY_BYTES);
	if (cxx_class_read(memory, BASE + 16, &class))
		g_free(cxx_class_label(&class));
	torch_tensor_of_object(memory, layout, BASE);
	torch_read_links(memory, BASE);
	torch_read_shape(memory, BASE, &shape);
	torch_read_storage(memory, BASE, &storage);
	numpy_read_array(memory, layout, BASE, &array);
	arrow_buffer_data(memory, BASE);
}

static void take_census(const struct remote *memory, u32 minor)
{
	struct census_subject *subject =
		census_subject_of(*memory, *memory, (struct census_limits){4096, .max_s = 1});
	g_autoptr(Snapshot) out = snapshot_new();

	proc_parse_maps(g_strdup(MAPS), &subject->maps);
	for (u64 page = BASE; page < BASE + MEMORY_BYTES; page += PAGE_BYTES)
		resident_map_add(&subject->resident, page, 1);
	if (cpython_layout_of(minor, NULL, &subject->layout))
		subject->python = g_memdup2(
			&(struct python_heap[]){python_heap_open(&subject->layout, BASE,
								 subject->memory, subject->direct)},
			sizeof(struct python_heap));
	struct survey *survey = census_take(subject);

	census_report(survey, 100, out);
	g_assert(g_array_index(out->censuses, struct census, 0).host_bytes == MEMORY_BYTES);
	census_close(survey);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static u8 bytes[MEMORY_BYTES];
	struct remote memory = {.read = read_input, .context = bytes};

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = size ? data[i % size] : 0;
	try_readers(&memory, &(struct cpython_layout){0});
	take_census(&memory, CPYTHON_OLDEST_MINOR + size / 8 % 5);
	return 0;
}
