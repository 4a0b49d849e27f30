/* From made-up driver calls to GPU accounts, with test doubles of traces and of NVML. */
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "collect/gpu.h"
#include "diagnose/diagnosis.h"
#include "probe/driver_table.h"
#include "symbol/captured_stacks.h"
#include "tests/unit/nvml_books.h"
#include "tests/unit/unit.h"
#include "tracker/make_snapshot.h"

#define BASE 0x7f0000000000ULL
#define CONTEXT 0xc000
#define SERIAL 1

/* Traces of one frame each. */
static struct trace user, pytorch, bfc, exiting;

static struct {
	struct catalog *catalog;
	struct gpus *gpus;
	struct tracker *tracker;
	struct allocations *allocations;
	struct gpu_watch *watch;
	struct snapshot *snapshot;
	struct cache_totals totals[MAX_DEVICES];
	GPid child;
	u64 now_ns;
} the;

/* These functions take the place of the real ones at link time. */
const struct stack *trace_stack(struct trace *trace)
{
	return trace->stack;
}

bool trace_passes_through(const struct trace *trace, const char *prefix)
{
	return g_str_has_prefix(trace->stack->frames[0]->module, prefix);
}

bool trace_calls(struct trace *trace, const char *pattern)
{
	return g_pattern_match_simple(pattern, trace->stack->frames[0]->function);
}

bool trace_catches(struct trace *trace G_GNUC_UNUSED, const char *prefix G_GNUC_UNUSED,
		   const char *type G_GNUC_UNUSED)
{
	return false;
}

static struct trace trace_in(const char *module, const char *function)
{
	const struct frame *frame =
		catalog_frame(the.catalog, &(struct frame){.module = module, .function = function});

	return (struct trace){.stack = catalog_stack(the.catalog, &frame, 1, false)};
}

static void track(pid_t pid, const char *library)
{
	choose_double(library);
	the.catalog = catalog_open();
	user = trace_in("app", "main");
	pytorch = trace_in("libc10_cuda.so", "malloc");
	bfc = trace_in("libtensorflow_framework.so.2", "tsl::BFCAllocator::Extend()");
	exiting = trace_in("libc.so.6", "exit");
	the.gpus = gpus_open(TEST_PATIENCE_NS);
	the.tracker = tracker_open(&(struct tracker_options){
		.layers = ALL_LAYERS, .sample_rate = 1, .max_size_bytes = UINT64_MAX});
	tracker_apply(the.tracker, &(struct fact){FACT_ARRIVED, SERIAL, .arrival.pid = pid});
	the.allocations = tracker_process(the.tracker, SERIAL)->allocations;
	the.watch = gpu_watch_open(the.gpus, the.tracker, tracker_process(the.tracker, SERIAL));
}

/* A child that outlived a failed test would keep its output open. */
static void end_with_parent(void *unused G_GNUC_UNUSED)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/* Tracks a child that has just this variable, and that NVML lists with `books`. */
static void start(const char *variable, const char *tracker)
{
	char *command[] = {"/bin/sh", "-c", "kill -STOP $$", NULL};
	char *environment[] = {(char *)variable, NULL};

	assert_true(g_spawn_async(NULL, command, environment, G_SPAWN_DO_NOT_REAP_CHILD,
				  end_with_parent, NULL, &the.child, NULL));
	assert_int_equal(waitpid(the.child, NULL, WUNTRACED), the.child);
	write_books(the.child, tracker ? tracker : "");
	track(the.child, tracker ? "libnvidia-ml.so.1" : "absent.so");
}

static void stop(void)
{
	gpu_watch_close(the.watch);
	tracker_close(the.tracker);
	gpus_close(the.gpus);
	snapshot_unref(the.snapshot);
	catalog_close(the.catalog);
	if (the.child) {
		kill(the.child, SIGKILL);
		waitpid(the.child, NULL, 0);
	}
	memset(&the, 0, sizeof(the));
}

static int finish(void **state)
{
	if (the.watch)
		stop();
	return close_tracker(state);
}

/* The call ends now. Unless it says otherwise, it began just before. */
static void deliver(struct trace *trace, struct driver_call call)
{
	call.return_ns = the.now_ns += 10;
	call.entry_ns = call.entry_ns ? call.entry_ns : call.return_ns - 1;
	gpu_watch_call(the.watch, &call, trace);
}

#define CALL_FROM(trace, what, ...)                                                                \
	deliver(trace, (struct driver_call){.operation = DRIVER_##what, __VA_ARGS__})
#define CALL(what, ...) CALL_FROM(&user, what, __VA_ARGS__)

static void use_ordinal(u32 ordinal)
{
	CALL(PRIMARY_RETAIN, .arguments = {0, ordinal}, .outputs = {CONTEXT + ordinal});
	CALL(CONTEXT_SET, .arguments = {CONTEXT + ordinal});
}

static void allocate(struct trace *trace, u64 address, u64 size_bytes)
{
	CALL_FROM(trace, ALLOC, .arguments = {0, size_bytes}, .outputs = {address});
}

static void create(struct trace *trace, u64 handle, u64 size_bytes)
{
	CALL_FROM(trace, PHYSICAL_CREATE, .arguments = {0, size_bytes}, .outputs = {handle},
		  .structure = {[8] = 1});
}

static void add_tensor(s32 device, u64 address, u64 size_bytes)
{
	struct block_fact block = {SOURCE_DEVICE_TENSORS,    address,
				   .on_device = true,        .device = device,
				   .size_bytes = size_bytes, .trace = &user};

	gpu_devices_use(&the.watch->devices, device);
	tracker_apply(the.tracker, &(struct fact){FACT_BLOCK, SERIAL, the.now_ns, .block = block});
}

static void set_totals(u32 ordinal, u64 allocated_bytes, u64 reserved_bytes)
{
	the.totals[ordinal] =
		(struct cache_totals){allocated_bytes, reserved_bytes, the.now_ns += 10};
}

static s64 held(void)
{
	return allocations_total(the.allocations, LAYER_GPU);
}

static void describe(void)
{
	gpu_watch_read(the.watch, the.totals);
	snapshot_unref(the.snapshot);
	the.snapshot = tracker_snapshot(the.tracker, &(struct tracker_query){.now_ns = the.now_ns});
	gpu_watch_note(the.watch, the.snapshot);
}

static struct gpu_account account_of(s32 device)
{
	describe();
	array_for_each(const struct gpu_account, account, the.snapshot->gpu_accounts)
		if (account->device == device)
			return *account;
	fail_msg("no account for device %d", device);
	return (struct gpu_account){0};
}

static bool noted(const char *words)
{
	for (u32 i = 0; i < the.snapshot->notes->len; i++)
		if (strstr(the.snapshot->notes->pdata[i], words))
			return true;
	return false;
}

TEST(a_late_free_spares_the_next_block_at_its_address)
{
	start(NULL, "");
	allocate(&user, BASE, 100);
	u64 entry_ns = the.now_ns + 1;

	allocate(&user, BASE, 7);
	CALL(FREE, .arguments = {BASE}, .entry_ns = entry_ns);
	assert_int_equal(held(), 7);
	CALL(FREE, .arguments = {BASE}, .result = 1);
	assert_int_equal(held(), 7);
	CALL(FREE, .arguments = {BASE});
	assert_int_equal(held(), 0);
}

TEST(late_unmaps_and_releases_spare_their_successors)
{
	start(NULL, "");
	create(&user, 0x10, 100);
	CALL(MAP, .arguments = {BASE, 100, 0, 0x10});
	u64 entry_ns = the.now_ns + 1;

	create(&user, 0x10, 7);
	assert_int_equal(held(), 107);
	CALL(PHYSICAL_RELEASE, .arguments = {0x10}, .entry_ns = entry_ns);
	CALL(MAP, .arguments = {BASE, 7, 0, 0x10});
	CALL(UNMAP, .arguments = {BASE, 100}, .entry_ns = entry_ns);
	CALL(PHYSICAL_RELEASE, .arguments = {0x10});
	assert_int_equal(held(), 7);
	CALL(UNMAP, .arguments = {BASE, 7});
	assert_int_equal(held(), 0);
}

TEST(imported_memory_is_the_exporters)
{
	start(NULL, "");
	CALL(MAP, .arguments = {BASE, MIB, 0, 0x99});
	CALL(PHYSICAL_RETAIN, .arguments = {0, BASE}, .outputs = {0x99});
	assert_int_equal(held(), 0);
}

TEST(a_release_frees_only_if_every_retain_was_seen)
{
	start(NULL, "");
	allocate(&user, BASE, 100);
	use_ordinal(0);
	allocate(&user, BASE + MIB, 7);
	CALL(PRIMARY_RELEASE, .arguments = {0});
	assert_int_equal(held(), 107);
	CALL_FROM(&exiting, PRIMARY_RESET, .arguments = {0});
	assert_int_equal(held(), 107);
	CALL(PRIMARY_RESET, .arguments = {0});
	assert_int_equal(held(), 0);
	describe();
	assert_true(noted("a CUDA context ended"));
}

TEST(contexts_belong_to_threads)
{
	start(NULL, "");
	use_ordinal(2);
	CALL(ALLOC, .arguments = {0, 100}, .outputs = {BASE}, .tid = 5);
	/* Enough threads to start a new generation. */
	for (u32 tid = 10; tid < 10000; tid++)
		CALL(CONTEXT_SET, .arguments = {CONTEXT + 2}, .tid = tid);
	allocate(&user, BASE + MIB, 7);
	assert_int_equal(account_of(2).driver_bytes, 7);
	assert_int_equal(account_of(UNKNOWN).driver_bytes, 100);
	assert_true(noted("has no device"));
	gpu_contexts_follow(&the.watch->cuda.contexts, false);
	allocate(&user, BASE + 2 * MIB, 20);
	assert_int_equal(account_of(UNKNOWN).driver_bytes, 120);
}

TEST(ordinals_become_the_machines_numbers)
{
	static const struct {
		const char *variable, *tracker;
		s32 ordinal, device;
	} cases[] = {
		{NULL, NULL, 1, UNKNOWN - 2}, /* cuda:1 */
		{NULL, "", 1, 1},
		{"CUDA_VISIBLE_DEVICES=3, 1", "", 0, 3},
		{"CUDA_VISIBLE_DEVICES=3,1", "1 9\n3 9", 1, 1},
		{"CUDA_VISIBLE_DEVICES=GPU-d0b1e003,GPU-d0b1e002-0000", "", 1, 2},
		{"CUDA_VISIBLE_DEVICES=MIG-GPU-d0b1e002-0000/1/0", "", 0, 2},
		{"CUDA_VISIBLE_DEVICES=0", "2 9", 0, 2}, /* a cgroup hides the first two */
		{NULL, "2 9\n3 9", 1, UNKNOWN - 2},
		{NULL, "2 9\n3 5", 1, 2},
		{"CUDA_VISIBLE_DEVICES=2", "", UNKNOWN, 2},
		{NULL, "3 9", UNKNOWN, 3},
		{NULL, "1 9\n3 9", UNKNOWN, UNKNOWN},
		{"CUDA_VISIBLE_DEVICES=,,-1,\xff", "", 3, UNKNOWN - 4},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		start(cases[i].variable, cases[i].tracker);
		if (cases[i].ordinal != UNKNOWN)
			use_ordinal(cases[i].ordinal);
		allocate(&user, BASE, 7);
		assert_int_equal(account_of(cases[i].device).driver_bytes, 7);
		stop();
	}
}

TEST(the_account_adds_up_to_nvml)
{
	start(NULL, "0 10000");
	use_ordinal(0);
	allocate(&user, BASE, 50);
	allocate(&pytorch, BASE + 1000, 1000);
	allocate(&pytorch, BASE + 2000, 2000);
	allocate(&user, BASE + 4000, 400); /* a segment, though its stack does not say so */
	add_tensor(0, BASE + 1500, 100);
	add_tensor(0, BASE + 4000, 200);
	set_totals(0, 300, 3400);
	struct gpu_account account = account_of(0);

	assert_int_equal(account.nvml_bytes, 10000);
	assert_int_equal(account.tensor_bytes, 300);
	assert_int_equal(account.cached_bytes, 3100);
	assert_int_equal(account.releasable_bytes, 2000);
	assert_int_equal(account.driver_bytes, 50);
	assert_int_equal(account.rest_bytes, 6550);
	assert_int_equal(account.device_total_bytes, DOUBLE_DEVICE_BYTES);
	assert_false(account.expandable_segments);
	assert_int_equal(the.snapshot->notes->len, 0);
}

TEST(empty_cache_shows_without_a_tensor_event)
{
	start(NULL, NULL);
	use_ordinal(0);
	for (u64 i = 0; i < 3; i++)
		allocate(&pytorch, BASE + i * MIB, 1000);
	set_totals(0, 10, 5000);
	for (u64 i = 0; i < 3; i++) {
		CALL_FROM(&pytorch, FREE, .arguments = {BASE + i * MIB});
		assert_int_equal(account_of(device_unnumbered(0)).cached_bytes, 3990 - i * 1000);
	}
	assert_true(noted("did not load"));
	CALL_FROM(&pytorch, FREE, .arguments = {BASE + GIB});
	assert_int_equal(account_of(device_unnumbered(0)).cached_bytes, UNKNOWN);
	set_totals(0, 20, 1500);
	assert_int_equal(account_of(device_unnumbered(0)).cached_bytes, 1480);
	assert_int_equal(account_of(device_unnumbered(0)).releasable_bytes, UNKNOWN);
}

/* As BPF does, with a figure that is sound and one that is not. */
static void *rewrite_totals(void *should_stop)
{
	volatile u64 *allocated_bytes = (volatile u64 *)&the.totals[0].allocated_bytes;

	while (!g_atomic_int_get((int *)should_stop)) {
		*allocated_bytes = 300;
		sched_yield();
		*allocated_bytes = 9000;
		sched_yield();
	}
	return NULL;
}

TEST(totals_that_change_after_their_check_are_not_used)
{
	int should_stop = 0;
	s64 most_bytes = 0;

	start(NULL, "0 10000");
	use_ordinal(0);
	allocate(&pytorch, BASE, 1000);
	set_totals(0, 300, 1000);
	GThread *writer = g_thread_new("writer", rewrite_totals, &should_stop);

	for (u32 round = 0; round < 3000; round++) {
		s64 bytes = account_of(0).tensor_bytes;

		most_bytes = MAX(most_bytes, bytes);
	}
	g_atomic_int_set(&should_stop, 1);
	g_thread_join(writer);
	assert_in_range(most_bytes, 0, 300);
}

TEST(a_tensor_spans_the_pages_of_an_expandable_segment)
{
	start(NULL, "");
	for (u64 i = 0; i < 4; i++) {
		create(&pytorch, 0x10 + i, 100);
		CALL(MAP, .arguments = {BASE + i * 100, 100, 0, 0x10 + i});
	}
	add_tensor(0, BASE + 50, 200);
	set_totals(0, 200, 400);
	assert_int_equal(account_of(0).releasable_bytes, 100);
	assert_true(account_of(0).expandable_segments);
}

TEST(a_tensor_tells_the_device_of_its_segment)
{
	start(NULL, "");
	allocate(&bfc, BASE, 1000);
	add_tensor(3, BASE, 300);
	assert_int_equal(account_of(3).cached_bytes, 700);
	assert_int_equal(account_of(3).driver_bytes, 0);
	assert_int_equal(the.snapshot->gpu_accounts->len, 1);
}

TEST(a_tensor_tells_the_device_of_an_older_context)
{
	start(NULL, "");
	CALL(CONTEXT_SET, .arguments = {CONTEXT});
	allocate(&pytorch, BASE, 1000);
	allocate(&pytorch, BASE + MIB, 2000);
	allocate(&user, BASE + 2 * MIB, 50);
	CALL_FROM(&pytorch, ALLOC, .arguments = {0, 700}, .outputs = {BASE + GIB}, .tid = 5);
	add_tensor(1, BASE, 300);
	set_totals(0, 0, 700);
	set_totals(1, 300, 3000);
	assert_int_equal(account_of(1).releasable_bytes, 2000);
	assert_int_equal(account_of(1).driver_bytes, 50);
	assert_int_equal(the.snapshot->gpu_accounts->len, 2);
}

TEST(mig_mps_and_pid_namespaces_are_named)
{
	g_setenv("GPU_DOUBLE_QUIRK", "mig", TRUE);
	start("CUDA_VISIBLE_DEVICES=MIG-d0b1e000", "0 500");
	allocate(&user, BASE, 7);
	assert_int_equal(account_of(0).device_total_bytes, DOUBLE_DEVICE_BYTES / 2);
	assert_int_equal(account_of(0).rest_bytes, 493);
	assert_true(noted("split by MIG"));
	stop();

	g_setenv("GPU_DOUBLE_QUIRK", "mps", TRUE);
	write_books(1, "1 500");
	start(NULL, "");
	use_ordinal(1);
	allocate(&user, BASE, 7);
	assert_int_equal(account_of(1).nvml_bytes, UNKNOWN);
	assert_true(noted("does not list it"));
	CALL(CONTEXT_SET, .arguments = {CONTEXT + 1}, .host_pid = 1);
	assert_int_equal(account_of(1).nvml_bytes, 500);
	assert_true(noted("under MPS"));
}

TEST(a_process_without_cuda_gets_no_account_and_no_note)
{
	start(NULL, NULL);
	describe();
	assert_int_equal(the.snapshot->gpu_accounts->len + the.snapshot->notes->len, 0);
}

TEST(bfc_instances_are_told_apart_by_name)
{
	static const struct {
		const char *name;
		s32 device;
	} cases[] = {{"GPU_2_bfc", 2},
		     {"GPU_collectivememory_1_bfc", 1},
		     {"gpu_host_bfc", UNKNOWN},
		     {"bfc_cpu_allocator_for_gpu", UNKNOWN}};
	static u64 objects[G_N_ELEMENTS(cases)][256];

	track(getpid(), "absent.so");
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		u64 *string = &objects[i][200], length = strlen(cases[i].name);
		struct block_fact owner = {0};

		string[0] = (uintptr_t)cases[i].name;
		string[1] = string[2] = length;
		if (length < 16)
			string[0] = (uintptr_t)memcpy(&string[2], cases[i].name, length + 1);
		gpu_caches_place_bfc(&the.watch->caches, (uintptr_t)objects[i], &owner);
		assert_int_equal(owner.device, cases[i].device);
		assert_int_equal(owner.on_device, cases[i].device != UNKNOWN);
	}
}

TEST(an_oom_names_the_holders_once)
{
	struct driver_call call = {.operation = DRIVER_ALLOC, .arguments = {0, 600}, .result = 2};
	struct gpu_oom_fact failure;

	start(NULL, "1 5000");
	use_ordinal(1);
	allocate(&pytorch, BASE, 1000);
	allocate(&user, BASE + MIB, 50);
	add_tensor(1, BASE, 300);
	add_tensor(2, BASE + GIB, 900);
	set_totals(1, 300, 1000);
	assert_false(cuda_is_oom(&the.watch->cuda, &call, &pytorch, &failure));
	assert_false(cuda_is_oom(&the.watch->cuda, &call, &bfc, &failure));
	assert_true(cuda_is_oom(&the.watch->cuda, &call, &user, &failure));
	failure.totals = &the.totals[1];
	gpu_watch_fail(the.watch, failure, the.now_ns);
	describe();
	struct diagnosis *diagnosis = diagnosis_open();

	diagnosis_step(diagnosis, the.snapshot);
	diagnosis_close(diagnosis);
	assert_int_equal(the.snapshot->findings->len, 1);
	const struct finding *finding = &g_array_index(the.snapshot->findings, struct finding, 0);

	assert_string_equal(finding->message,
			    "GPU 1 ran out of memory: a request for 600 B failed.");
	assert_non_null(strstr(finding->advice, "expandable_segments"));
	assert_int_equal(finding->top_row_count, 2);
	assert_int_equal(finding->top_rows[0].bytes, 300);
	assert_int_equal(finding->top_rows[1].bytes, 50);
}

/* A target can pass anything. Whatever it is, the accounts and the ledger stay in step. */
TEST(random_calls_keep_the_tracker_in_step)
{
	static const u64 values[] = {0, 1, 2, 3, 100, BASE, BASE + 100, 1ULL << 63, UINT64_MAX};
	g_autoptr(GRand) random = g_rand_new_with_seed(4);

	start(NULL, NULL);
	for (u32 round = 0; round < 50000; round++) {
		struct driver_call call = {.operation =
						   g_rand_int(random) % DRIVER_OPERATION_COUNT};
		s64 bytes = 0;

		for (u32 i = 0; i < DRIVER_ARGUMENTS; i++) {
			call.arguments[i] = values[g_rand_int(random) % G_N_ELEMENTS(values)];
			call.outputs[i % 2] = values[g_rand_int(random) % G_N_ELEMENTS(values)];
			memcpy(call.structure + 8 * i, &call.outputs[i % 2], 8);
		}
		deliver(&user, call);
		if (round % 100)
			continue;
		describe();
		array_for_each(const struct gpu_account, account, the.snapshot->gpu_accounts)
			bytes += account->driver_bytes;
		assert_int_equal(bytes, held());
	}
	gpu_watch_forget(the.watch);
	assert_int_equal(held() + allocations_total(the.allocations, LAYER_PINNED), 0);
}

#define CASE(test) cmocka_unit_test_setup_teardown(test, open_books, finish)

int main(G_GNUC_UNUSED int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		CASE(a_late_free_spares_the_next_block_at_its_address),
		CASE(late_unmaps_and_releases_spare_their_successors),
		CASE(imported_memory_is_the_exporters),
		CASE(a_release_frees_only_if_every_retain_was_seen),
		CASE(contexts_belong_to_threads),
		CASE(ordinals_become_the_machines_numbers),
		CASE(the_account_adds_up_to_nvml),
		CASE(empty_cache_shows_without_a_tensor_event),
		CASE(totals_that_change_after_their_check_are_not_used),
		CASE(a_tensor_spans_the_pages_of_an_expandable_segment),
		CASE(a_tensor_tells_the_device_of_its_segment),
		CASE(a_tensor_tells_the_device_of_an_older_context),
		CASE(mig_mps_and_pid_namespaces_are_named),
		CASE(a_process_without_cuda_gets_no_account_and_no_note),
		CASE(bfc_instances_are_told_apart_by_name),
		CASE(an_oom_names_the_holders_once),
		CASE(random_calls_keep_the_tracker_in_step),
	};

	if (gpu_helper_is_called(argv))
		return serve_chosen_double();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
