/* Where probes go, in made-up functions and real ones. */
#include <stdio.h>

#include "binary/probe_site.h"
#include "memory_elf.h"
#include "unit.h"

#define LIBRARIES "/usr/lib/x86_64-linux-gnu/"

/* Code to be read from this program's own file. The label NAME_site marks the expected answer. */
#define FUNCTION(name, body)                                                                       \
	__asm__(".pushsection .text\n.type " name ", @function\n" name ": .cfi_startproc\n" body   \
		"\n.cfi_endproc\n.size " name ", . - " name "\n.popsection")

FUNCTION("pushes", "endbr64; pushes_site: push %r12; pop %r12; ret");
FUNCTION("tests", "test %rdi, %rdi; mov %rdi, %rax; tests_site: je 1f; nop; 1: ret");
FUNCTION("writes_sil", "mov $1, %sil; writes_sil_site: jmp 1f; 1: ret");
FUNCTION("multiplies", "mul %rsi; multiplies_site: jo 1f; 1: ret");
FUNCTION("extends", "cqo; jmp 1f; 1: ret");
FUNCTION("swaps", "xchg %rdi, %rax; jmp 1f; 1: ret");
FUNCTION("reserves", "sub $8, %rsp; reserves_site: call pushes; add $8, %rsp; ret");
FUNCTION("loops", "xor %eax, %eax; 1: inc %eax; cmp %eax, %edi; jne 1b; ret");
FUNCTION("retries", "xor %eax, %eax; retries_again: test %rdi, %rdi; je retries_cold; ret");
FUNCTION("retries_cold", "inc %rdi; jmp retries_again");
FUNCTION("switches", "cmp $3, %edi; ja 1f; movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax;"
		     "1: ret");
FUNCTION("long_nop", ".byte 0x0f, 0x1f, 0x44, 0, 0; long_nop_site: mov $1, %edi; ret");
FUNCTION("splits", "push %rbx; .cfi_def_cfa_offset 16; je splits_cold; pop %rbx;"
		   ".cfi_def_cfa_offset 8; jmp pushes");
FUNCTION("splits_cold", ".cfi_def_cfa_offset 16; ud2");
FUNCTION("leaves", "mov $0xc3c3c3c3, %eax; je tests; js pushes; leaves_site: ret");
FUNCTION("escapes", "je 1f; jmp *%rsi; 1: ret");
FUNCTION("hides", "jmp 1f + 1; 1: mov $0xc3c3c3c3, %eax; ret");

static struct elf_file *self;

static struct elf_symbol symbol(const char *name)
{
	struct elf_symbol found;

	assert_true(elf_file_find(self, name, &found));
	return found;
}

static u64 offset_of(const char *name)
{
	u64 offset;

	assert_true(elf_file_address_to_offset(self, symbol(name).address, &offset));
	return offset;
}

static void expect_site(const char *name, u32 arguments, bool keep_sp, const char *label,
			bool emulated)
{
	struct elf_symbol function = symbol(name);
	struct probe_site site;

	assert_int_equal(probe_site_entry(self, &function, arguments, keep_sp, &site), 0);
	assert_int_equal(site.file_offset, offset_of(label));
	assert_int_equal(site.emulated, emulated);
}

#define expect_moved(name, arguments, keep_sp)                                                     \
	expect_site(name, arguments, keep_sp, name "_site", true)
#define expect_entry(name, arguments, keep_sp) expect_site(name, arguments, keep_sp, name, false)

TEST(a_probe_moves_to_an_emulated_instruction)
{
	expect_moved("pushes", 6, true);
	expect_moved("tests", 6, true);
	expect_site("long_nop", 1, true, "long_nop_site", false);
}

TEST(arguments_and_the_stack_pointer_stay_intact)
{
	expect_moved("writes_sil", 1, true);
	expect_entry("writes_sil", 2, true);
	expect_moved("multiplies", 2, true);
	expect_entry("multiplies", 3, true);
	expect_entry("extends", 3, true);
	expect_entry("swaps", 1, true);
	expect_moved("reserves", 1, false);
	expect_entry("reserves", 1, true);
	expect_entry("reserves", 7, false);
}

TEST(a_site_is_reached_exactly_once)
{
	expect_entry("loops", 1, true);
	expect_entry("retries", 1, true);
	expect_entry("switches", 1, true);
}

TEST(cold_parts_are_told_from_tail_calls)
{
	g_autoptr(GArray) parts = array_new(struct elf_symbol);
	struct elf_symbol expected[] = {symbol("splits"), symbol("splits_cold")};

	probe_site_parts(self, &expected[0], parts);
	assert_int_equal(parts->len, 2);
	assert_memory_equal(parts->data, expected, sizeof(expected));
}

static void expect_returns(const char *name, int result, u32 count)
{
	g_autoptr(GArray) offsets = array_new(u64);
	struct elf_symbol function = symbol(name);

	assert_int_equal(probe_site_returns(self, &function, offsets), result);
	assert_int_equal(offsets->len, count);
}

TEST(returns_follow_tail_jumps_and_refuse_doubtful_code)
{
	expect_returns("leaves", 0, 3);
	expect_returns("switches", 0, 1);
	expect_returns("escapes", -ENOTSUP, 1);
	expect_returns("hides", -ENOTSUP, 0);
}

/* Each instruction's text, by its address. */
static GHashTable *disassemble(const char *path)
{
	GHashTable *listing = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	const char *command[] = {"objdump", "-d", "--no-show-raw-insn", path, NULL};
	g_autofree char *text = NULL;
	char *rest, *end;

	assert_true(g_spawn_sync(NULL, (char **)command, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL,
				 &text, NULL, NULL, NULL));
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		u64 address = strtoull(line, &end, 16);

		if (g_str_has_prefix(end, ":\t"))
			g_hash_table_insert(listing, GSIZE_TO_POINTER(address), g_strdup(end + 2));
	}
	return listing;
}

static void expect_instruction(struct elf_file *elf, GHashTable *listing, u64 offset,
			       const char *pattern)
{
	u64 address;

	assert_true(elf_file_offset_to_address(elf, offset, &address));

	const char *text = g_hash_table_lookup(listing, GSIZE_TO_POINTER(address));

	assert_non_null(text);
	assert_true(g_regex_match_simple(pattern, text, 0, 0));
}

static void real_allocators_agree_with_objdump(void **path)
{
	static const char *const names[] = {
		"malloc", "free",  "calloc", "realloc", "posix_memalign",       "aligned_alloc",
		"_Znwm",  "_Znam", "_ZdlPv", "_ZdlPvm", "_ZnwmSt11align_val_t",
	};
	auto_elf *elf = elf_of_path(*path);
	u32 emulated = 0;

	if (!elf) {
		print_message("%s is not installed\n", (const char *)*path);
		skip();
	}

	g_autoptr(GHashTable) listing = disassemble(*path);

	for (u32 i = 0; i < G_N_ELEMENTS(names); i++) {
		g_autoptr(GArray) returns = array_new(u64);
		struct elf_symbol function;
		struct probe_site site;

		if (!elf_file_find_export(elf, names[i], &function))
			continue;
		assert_int_equal(probe_site_entry(elf, &function, 1, true, &site), 0);
		expect_instruction(elf, listing, site.file_offset,
				   site.emulated ? "^(push|j|call|nop$)" : "");
		emulated += site.emulated;

		int result = probe_site_returns(elf, &function, returns);

		array_for_each(u64, offset, returns)
			expect_instruction(elf, listing, *offset, "^(repz )?ret");
		if (g_str_has_prefix(names[i], "_Zn"))
			assert_true(result == 0 && returns->len);
	}
	assert_true(emulated >= 4);
}

#define ALLOCATOR(file)                                                                            \
	{                                                                                          \
		file, real_allocators_agree_with_objdump, NULL, NULL, LIBRARIES file               \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_probe_moves_to_an_emulated_instruction),
		cmocka_unit_test(arguments_and_the_stack_pointer_stay_intact),
		cmocka_unit_test(a_site_is_reached_exactly_once),
		cmocka_unit_test(cold_parts_are_told_from_tail_calls),
		cmocka_unit_test(returns_follow_tail_jumps_and_refuse_doubtful_code),
		ALLOCATOR("libc.so.6"),
		ALLOCATOR("../x86_64-linux-musl/libc.so"),
		ALLOCATOR("libjemalloc.so.2"),
		ALLOCATOR("libtcmalloc_minimal.so.4"),
		ALLOCATOR("libmimalloc.so.2"),
	};

	self = elf_of_path("/proc/self/exe");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
