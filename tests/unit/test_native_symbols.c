/* Naming addresses in compiled programs. */
#include "binary/elf_symbols.h"
#include "binary/instruction.h"
#include "memory_elf.h"
#include "shell.h"
#include "symbol/demangle.h"
#include "symbol/native.h"
#include "symbol/source.h"

#define BUILD " -O2 -g $SOURCE -o program"
#define SPLIT "objcopy --only-keep-debug program kept.debug; strip program;"
#define LINK "objcopy --add-gnu-debuglink=kept.debug program;"

static struct catalog *catalog;
static struct root *root;

struct answer {
	const struct frame *frames[MAX_INLINE_DEPTH];
	u32 count;
	u64 offset;
};

/* The frames at the first call that `function` makes, which is looked up before `change` runs. */
static struct answer ask(const char *folder, const char *function, const char *change)
{
	g_autofree char *path = g_build_filename(folder, "program", NULL);
	g_autoptr(GArray) code = array_new(struct instruction);
	auto_elf *original = elf_of_path(path);
	struct answer answer = {0};
	struct elf_symbol bounds;

	assert_true(elf_file_find(original, function, &bounds));
	assert_true(instructions_decode(original, &bounds, code));
	array_for_each(struct instruction, at, code)
		if (at->writes & WRITES_UNKNOWN && at->size_bytes >= 5 && !answer.offset)
			elf_file_address_to_offset(original, at->address + 1, &answer.offset);
	shell(folder, change);

	auto_elf *elf = elf_of_path(path);
	struct native_symbols *symbols = native_symbols_open(catalog, elf, path, root, false);
	const struct frame *again[MAX_INLINE_DEPTH];

	answer.count = native_symbols_resolve(symbols, answer.offset, root, answer.frames);
	native_symbols_trim(symbols);
	elf_file_trim(elf);
	assert_int_equal(native_symbols_resolve(symbols, answer.offset, root, again), answer.count);
	assert_ptr_equal(again[0], answer.frames[0]);
	native_symbols_close(symbols);
	return answer;
}

static struct answer ask_order(const char *folder, const char *build, const char *change)
{
	shell(folder, build);
	return ask(folder, "_ZN4shop5orderEi", change);
}

static void expect_lines(struct answer answer)
{
	static const char *const expected[][2] = {
		{"shop::(anonymous namespace)::Shelf::stock", "// innermost"},
		{"shop::Cart<long>::add(long)", "// middle"},
		{"shop::order(int)", "// outermost"},
	};

	assert_int_equal(answer.count, 3);
	for (u32 i = 0; i < 3; i++) {
		const struct frame *frame = answer.frames[i];

		assert_true(g_str_has_prefix(frame->function, expected[i][0]));
		assert_true(g_str_has_suffix(frame->source, expected[i][1]));
		assert_string_equal(frame->file, getenv("SOURCE"));
		assert_int_equal(frame->inlined, i < 2);
		assert_int_equal(frame->origin, ORIGIN_USER);
	}
}

static void expect_no_lines(struct answer answer, const char *function)
{
	assert_int_equal(answer.count, 1);
	assert_string_equal(answer.frames[0]->function ?: "none", function);
	assert_string_equal(answer.frames[0]->module, "program");
	assert_int_equal(answer.frames[0]->offset, answer.offset);
}

SCRATCH_TEST(inlined_calls_have_names_and_lines)
{
	expect_lines(ask_order(*folder, "g++" BUILD, ":"));
	expect_lines(ask_order(*folder, "g++ -gdwarf-4 -gz -no-pie" BUILD, ":"));
	expect_lines(ask_order(*folder, "clang" BUILD, ":"));
}

SCRATCH_TEST(a_separate_debug_file_must_be_the_right_one)
{
	expect_lines(
		ask_order(*folder, "g++" BUILD, SPLIT LINK "mkdir .debug; mv kept.debug .debug"));
	expect_lines(ask_order(*folder, "g++ -Wl,--build-id=none" BUILD, SPLIT LINK));
	expect_no_lines(ask_order(*folder, "g++ -Wl,--build-id=none" BUILD,
				  SPLIT LINK "echo >> kept.debug"),
			"none");
	expect_no_lines(ask_order(*folder, "rm -r .debug; g++" BUILD,
				  SPLIT LINK "rm kept.debug; mkfifo kept.debug"),
			"none");
}

SCRATCH_TEST(names_come_from_a_shared_debug_file)
{
	g_autofree char *dwz = g_find_program_in_path("dwz");
	const char *share = "cp program twin; dwz -m shared.debug program twin";

	if (!dwz) {
		print_message("dwz is not installed\n");
		skip();
	}
	expect_lines(ask_order(*folder, "g++" BUILD, share));

	struct answer answer =
		ask(*folder, "_ZN4shop5orderEi", "rm shared.debug; mkfifo shared.debug");

	assert_string_equal(answer.frames[answer.count - 1]->function, "shop::order(int)");
}

SCRATCH_TEST(split_dwarf_gives_lines_and_opens_no_other_file)
{
	struct answer answer = ask_order(*folder, "g++ -gsplit-dwarf" BUILD,
					 "for name in *.dwo; do rm $name; mkfifo $name; done");

	assert_string_equal(answer.frames[0]->function, "shop::order(int)");
	assert_int_not_equal(answer.frames[0]->line, 0);
}

SCRATCH_TEST(stripped_files_name_only_what_they_export)
{
	const char *drop_sections = "dd if=/dev/zero of=program bs=1 seek=60 count=4 conv=notrunc "
				    "status=none";

	expect_no_lines(ask_order(*folder, "g++" BUILD, "strip -g program"), "shop::order(int)");
	expect_no_lines(
		ask_order(*folder, "g++ -Wl,--export-dynamic-symbol=main" BUILD, "strip program"),
		"none");
	expect_no_lines(ask_order(*folder, "g++ -rdynamic" BUILD, drop_sections),
			"shop::order(int)");
	expect_no_lines(
		ask_order(*folder, "g++ -rdynamic -Wl,--hash-style=sysv" BUILD, drop_sections),
		"shop::order(int)");
}

SCRATCH_TEST(libc_in_a_static_program_is_not_the_users)
{
	expect_lines(ask_order(*folder, "g++ -static" BUILD, ":"));
	for (u32 i = 0; i < 2; i++) {
		struct answer answer = ask(*folder, "__strdup", i ? "strip -g program" : ":");

		expect_no_lines(answer, "strdup");
		assert_int_equal(answer.frames[0]->origin, ORIGIN_RUNTIME);
	}
	assert_int_equal(ask(*folder, "_ZN4shop5orderEi", ":").frames[0]->origin, ORIGIN_USER);
}

TEST(exports_are_found_in_their_default_version)
{
	auto_elf *libc = elf_of_path("/usr/lib/x86_64-linux-gnu/libc.so.6");
	struct elf_symbol symbol, alias;

	assert_true(elf_file_find_export(libc, "malloc", &symbol));
	assert_true(elf_file_find_export(libc, "__libc_malloc", &alias));
	assert_int_equal(symbol.address, alias.address);
	assert_false(elf_file_find_export(libc, "cfree", &symbol));
	assert_false(elf_file_find_export(libc, "__tls_get_addr", &symbol));
	assert_false(elf_file_find(libc, "mallo", &symbol));
	assert_false(elf_file_is_static(libc) || elf_file_is_go(libc));
	assert_int_equal(strlen(elf_file_build_id(libc)), 40);
	assert_null(elf_of_path("/etc/passwd"));
}

static void expect_name(const char *symbol, const char *expected)
{
	g_autofree char *name = demangle(symbol);

	assert_string_equal(name, expected);
}

TEST(names_read_as_they_were_written)
{
	expect_name("_ZN3c109alloc_cpuEm.cold", "c10::alloc_cpu(unsigned long)");
	expect_name("_ZN4demo4grow17h0123456789abcdefE", "demo::grow");
	expect_name("_RNvCs1234_4demo4grow", "demo::grow");
	expect_name("grow.constprop.0.isra.0", "grow");
	expect_name("fopen@@GLIBC_2.2.5", "fopen");
	expect_name("main.coldStart", "main.coldStart");
	expect_name("_Zbroken", "_Zbroken");
}

TEST(a_name_that_doubles_at_each_step_is_cut)
{
	g_autoptr(GString) symbol = g_string_new("_Z1f1AIiiE");

	for (const char *step = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *step; step++)
		g_string_append_printf(symbol, "S_IS%c_S%c_E", *step, *step);

	g_autofree char *name = demangle(symbol->str);

	assert_true(g_str_has_prefix(name, "f(A<int, int>") && g_str_has_suffix(name, "..."));
}

TEST(a_name_that_nests_without_end_fits_the_stack)
{
	static const char *const shapes[][2] = {
		{"_Z1f", "P"},  {"_Z1f", "F"},    {"_Z", "Z"},
		{"_Z1fI", "J"}, {"_Z1fIX", "ng"}, {"_RINvC1a1b", "R"},
	};

	for (u32 i = 0; i < G_N_ELEMENTS(shapes); i++) {
		g_autoptr(GString) symbol = g_string_new(shapes[i][0]);

		while (symbol->len < MAX_SYMBOL_NAME_BYTES - 8)
			g_string_append(symbol, shapes[i][1]);

		g_autofree char *name = demangle(g_string_append(symbol, "iE")->str);

		assert_true(g_str_has_suffix(name, "..."));
	}
}

TEST(code_is_sorted_by_whose_it_is)
{
	static const struct {
		const char *module, *file; /* Python has no module */
		enum frame_origin origin;
	} cases[] = {
		{NULL, "/usr/src/app/train.py", ORIGIN_USER},
		{NULL, "/opt/app/lib/python_utils/a.py", ORIGIN_USER},
		{NULL, "/usr/local/bin/serve", ORIGIN_USER},
		{NULL, "<string>", ORIGIN_USER},
		{NULL, "<frozen importlib._bootstrap>", ORIGIN_LIBRARY},
		{NULL, "/usr/lib/python3.11/json/decoder.py", ORIGIN_LIBRARY},
		{NULL, "/usr/lib/python3/dist-packages/torch/nn/a.py", ORIGIN_LIBRARY},
		{"/usr/local/bin/server", "/usr/src/app/main.c", ORIGIN_USER},
		{"/opt/app/libcache.so", NULL, ORIGIN_USER},
		{"/opt/app/server", "/usr/include/c++/12/bits/new_allocator.h", ORIGIN_RUNTIME},
		{"/lib/ld-musl-x86_64.so.1", NULL, ORIGIN_RUNTIME},
		{"[vdso]", NULL, ORIGIN_RUNTIME},
		{"/usr/lib/x86_64-linux-gnu/libcurl.so.4", NULL, ORIGIN_LIBRARY},
		{"/v/lib/python3.12/site-packages/torch/lib/libc10.so", NULL, ORIGIN_LIBRARY},
		{"/v/site-packages/torch/lib/libgomp-a34b3233.so.1", NULL, ORIGIN_RUNTIME},
	};

	for (u32 i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_int_equal(cases[i].module
					 ? source_origin_of_native(cases[i].module, cases[i].file)
					 : source_origin_of_python(cases[i].file),
				 cases[i].origin);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(inlined_calls_have_names_and_lines),
		scratch_test(a_separate_debug_file_must_be_the_right_one),
		scratch_test(names_come_from_a_shared_debug_file),
		scratch_test(split_dwarf_gives_lines_and_opens_no_other_file),
		scratch_test(stripped_files_name_only_what_they_export),
		scratch_test(libc_in_a_static_program_is_not_the_users),
		cmocka_unit_test(exports_are_found_in_their_default_version),
		cmocka_unit_test(names_read_as_they_were_written),
		cmocka_unit_test(a_name_that_doubles_at_each_step_is_cut),
		cmocka_unit_test(a_name_that_nests_without_end_fits_the_stack),
		cmocka_unit_test(code_is_sorted_by_whose_it_is),
	};
	g_autofree char *source = g_canonicalize_filename("tests/workloads/symbols.cpp", NULL);

	setenv("SOURCE", source, 1);
	catalog = catalog_open();
	root = root_open(getpid());
	return cmocka_run_group_tests(tests, NULL, NULL);
}
