/* BPF's native unwinder as host code, on stacks saved from this program and the real libc. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <unwind.h>

#include "target/proc.h"
#include "unit.h"
#include "unwind_double.h"

#define MOST_FRAMES 400
#define FRAME __attribute__((noinline, disable_tail_calls, no_sanitize("address")))

struct unwound {
	u64 pcs[MOST_FRAMES], sps[MOST_FRAMES];
	u32 depth;
	enum step last_step;
};

/* What libgcc's unwinder made of the stack, as it was stored. */
static struct unwound truth;
static struct unwind_store *store;
static const struct unwind_table *tables[MAX_CODE_RANGES];

static int load_tables(void **state G_GNUC_UNUSED)
{
	struct proc_maps maps = {0};

	store = unwind_store_open(NULL);
	assert_int_equal(proc_read_maps(getpid(), &maps), 0);
	array_for_each(const struct proc_mapping, mapping, maps.mappings) {
		struct elf_file *elf;

		if (!mapping->executable || *mapping->path != '/')
			continue;
		assert_int_equal(elf_file_open(open(mapping->path, O_RDONLY), &elf), 0);
		const struct unwind_table *table = unwind_store_get(store, elf);

		if (table && unwind_table_range(table, mapping->start, mapping->end,
						mapping->offset, &code.ranges[code.count]))
			tables[code.count++] = table;
		elf_file_close(elf);
	}
	proc_maps_clear(&maps);
	return 0;
}

static int drop_tables(void **state G_GNUC_UNUSED)
{
	for (u32 i = 0; i < code.count; i++)
		unwind_store_put(store, tables[i]);
	unwind_store_close(store);
	return 0;
}

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *unused G_GNUC_UNUSED)
{
	int is_exact;
	u64 pc = _Unwind_GetIPInfo(context, &is_exact);

	if (pc && truth.depth < MOST_FRAMES)
		truth.pcs[truth.depth++] = pc - !is_exact;
	return _URC_NO_REASON;
}

static FRAME void save_stack(void)
{
	pthread_attr_t attributes;
	size_t size;
	void *low;

	pthread_getattr_np(pthread_self(), &attributes);
	pthread_attr_getstack(&attributes, &low, &size);
	pthread_attr_destroy(&attributes);
	__asm__ volatile("lea 0(%%rip), %%rax; mov %%rax, %0; mov %%rsp, %1; mov %%rbp, %2;"
			 "mov %%rbx, %3"
			 : "=m"(stored.pc), "=m"(stored.sp), "=m"(stored.bp),
			   "=m"(stored.bx)::"rax");
	stored.size_bytes = MIN((uintptr_t)low + size - stored.sp, sizeof(stored.words));
	stored.hidden_at = 0;
	for (u64 i = 0; i < stored.size_bytes / sizeof(u64); i++)
		stored.words[i] = ((const volatile u64 *)stored.sp)[i];
	truth.depth = 0;
	_Unwind_Backtrace(note_frame, NULL);
	truth.pcs[0] = stored.pc;
}

static struct unwound unwind(void)
{
	struct native_cursor cursor = {.pc = stored.pc,
				       .sp = stored.sp,
				       .bp = {.value = stored.bp},
				       .bx = {.value = stored.bx},
				       .image = 1};
	struct unwound result = {.last_step = STEP_MORE};

	while (result.last_step == STEP_MORE && result.depth < MOST_FRAMES) {
		struct native_frame frame;

		result.last_step = native_step(&cursor, &frame);
		result.sps[result.depth] = frame.sp;
		result.pcs[result.depth++] = frame.pc;
	}
	return result;
}

/* Twice, since the second time every rule comes from the cache. */
static void assert_unwinds(u32 least_depth)
{
	memset(rule_cache, 0, sizeof(rule_cache));
	for (int round = 0; round < 2; round++) {
		struct unwound result = unwind();

		assert_int_equal(result.last_step, STEP_END);
		assert_int_equal(result.depth, truth.depth);
		assert_memory_equal(result.pcs, truth.pcs, truth.depth * sizeof(u64));
	}
	assert_in_range(truth.depth, least_depth, MOST_FRAMES - 1);
}

/* Each of these makes one kind of frame, and goes on down. */

static GRand *choices;
static u32 levels_left;
static void descend(void);

static FRAME void with_a_variable_frame(void)
{
	volatile char *room = __builtin_alloca(g_rand_int_range(choices, 1, 1500));

	*room = 0;
	descend();
}

static FRAME void with_a_realigned_frame(void)
{
	volatile char aligned[64] __attribute__((aligned(64)));
	volatile char *room = __builtin_alloca(g_rand_int_range(choices, 1, 100));

	*room = *aligned = 0;
	descend();
}

static FRAME int compare_and_descend(const void *a G_GNUC_UNUSED, const void *b G_GNUC_UNUSED)
{
	if (!truth.depth)
		descend();
	return 0;
}

/* Neither libc nor GLib is built with frame pointers. */
static FRAME void through_libc(void)
{
	qsort((int[]){1, 2}, 2, sizeof(int), compare_and_descend);
}

static FRAME void through_glib(void)
{
	g_slist_free(g_slist_sort(g_slist_prepend(g_slist_alloc(), NULL), compare_and_descend));
}

static FRAME void handle_and_descend(int number G_GNUC_UNUSED)
{
	descend();
}

static FRAME void through_a_signal(void)
{
	sigaction(SIGUSR1,
		  &(struct sigaction){.sa_handler = handle_and_descend, .sa_flags = SA_NODEFER},
		  NULL);
	raise(SIGUSR1);
}

static FRAME void descend(void)
{
	static void (*const kinds[])(void) = {with_a_variable_frame, with_a_realigned_frame,
					      through_libc, through_glib, through_a_signal};

	if (levels_left--)
		kinds[g_rand_int_range(choices, 0, G_N_ELEMENTS(kinds))]();
	else
		save_stack();
}

static void *descend_in_thread(void *unused)
{
	descend();
	return unused;
}

static void save_random_stack(u32 seed, u32 levels)
{
	choices = g_rand_new_with_seed(seed);
	levels_left = levels;
	truth.depth = 0;
	if (seed % 2)
		g_thread_join(g_thread_new("descends", descend_in_thread, NULL));
	else
		descend();
	g_rand_free(choices);
}

TEST(every_kind_of_frame_unwinds_as_libgcc_has_it)
{
	for (u32 seed = 0; seed < 200; seed++) {
		save_random_stack(seed, seed % 7);
		assert_unwinds(2 * (seed % 7) + 4);
	}
}

TEST(a_return_probes_trampoline_is_seen_through)
{
	save_random_stack(2, 0);
	u64 at = unwind().sps[2] - sizeof(u64),
	    *word = &stored.words[(at - stored.sp) / sizeof(u64)];

	stored.hidden_at = at;
	stored.hidden_address = *word;
	*word = 0x7fffffffe000;
	assert_unwinds(4);
}

TEST(a_stack_that_is_cut_short_fails_and_invents_no_frame)
{
	save_random_stack(4, 5);
	for (stored.size_bytes = unwind().sps[truth.depth - 2] - stored.sp; stored.size_bytes >= 64;
	     stored.size_bytes -= 64) {
		struct unwound result = unwind();

		assert_int_equal(result.last_step, STEP_FAILED);
		assert_memory_equal(result.pcs, truth.pcs, result.depth * sizeof(u64));
	}
}

TEST(the_frames_below_a_damaged_word_are_right)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(7);

	for (u32 seed = 0; seed < 20; seed++) {
		save_random_stack(seed, 5);
		struct unwound whole = unwind();
		u64 span = MAX((whole.sps[whole.depth - 1] - stored.sp) / sizeof(u64), 1);

		for (u32 round = 0; round < 500; round++) {
			u64 index = g_rand_int(random) % span, kept = stored.words[index];
			u32 sound = 0;

			stored.words[index] = round % 2 ? stored.words[g_rand_int(random) % span]
							: kept ^ 1ULL << g_rand_int(random) % 64;
			while (whole.sps[sound] <= stored.sp + index * sizeof(u64))
				sound++;
			assert_memory_equal(unwind().pcs, whole.pcs, sound * sizeof(u64));
			stored.words[index] = kept;
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_kind_of_frame_unwinds_as_libgcc_has_it),
		cmocka_unit_test(a_return_probes_trampoline_is_seen_through),
		cmocka_unit_test(a_stack_that_is_cut_short_fails_and_invents_no_frame),
		cmocka_unit_test(the_frames_below_a_damaged_word_are_right),
	};

	return cmocka_run_group_tests(tests, load_tables, drop_tables);
}
