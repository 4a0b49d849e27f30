/* Reading .eh_frame, from made-up files and real ones. */
#include <dwarf.h>
#include <elfutils/libdw.h>

#include "binary/infer_unwind_rules.h"
#include "binary/instruction.h"
#include "binary/unwind_rows.h"
#include "memory_elf.h"
#include "unit.h"

#define LIBC "/usr/lib/x86_64-linux-gnu/libc.so.6"

/* Frames as gcc realigns them, and as OpenSSL's assembly describes its own. */
__asm__(".pushsection .text\n"
	"realigned: .cfi_startproc\n"
	".cfi_escape 0x0f, 3, 0x76, 0x78, 0x06\n"
	".cfi_escape 0x10, 6, 2, 0x76, 0\n"
	".cfi_escape 0x10, 3, 2, 0x76, 0x70\n"
	"nop\n"
	"by_hand: .cfi_escape 0x0f, 5, 0x77, 0x28, 0x06, 0x23, 8\n"
	".cfi_restore %rbp; .cfi_register %rbx, %r12; nop\n"
	"odd_base: .cfi_def_cfa %r10, 0; nop\n"
	".cfi_endproc\n.popsection");

static void expect_rule(const char *label, struct unwind_rule expected)
{
	auto_elf *elf = elf_of_path("/proc/self/exe");
	struct elf_symbol place;

	assert_true(elf_file_find(elf, label, &place));

	struct unwind_rule rule = unwind_rule_at(elf, place.address);

	assert_memory_equal(&rule, &expected, sizeof(rule));
}

TEST(expressions_become_rules)
{
	expect_rule("realigned", (struct unwind_rule){.kind = UNWIND_DEREF_BP,
						      .cfa_offset = -8,
						      .bp_saved = SAVED_AT_BP,
						      .bx_saved = SAVED_AT_BP,
						      .bx_offset = -16});
	expect_rule("by_hand", (struct unwind_rule){.kind = UNWIND_DEREF_SP,
						    .cfa_offset = 40,
						    .cfa_addend = 8,
						    .bx_saved = SAVED_LOST});
	expect_rule("odd_base", (struct unwind_rule){.kind = UNWIND_NONE});
}

static void compare_saved(Dwarf_Frame *frame, int number, u8 saved, s64 offset)
{
	Dwarf_Op room[3], *steps;
	size_t count;

	assert_int_equal(dwarf_frame_register(frame, number, room, &steps, &count), 0);
	if (saved == SAVED_UNCHANGED)
		assert_int_equal(count, 0);
	if (saved == SAVED_AT_CFA)
		assert_int_equal(count == 2 ? steps[1].number : 0, offset);
	if (saved == SAVED_LOST)
		assert_true(!count || steps[0].atom != DW_OP_call_frame_cfa || count > 2);
}

static void compare_with_libdw(Dwarf_CFI *peer, u64 address, const struct unwind_rule *rule)
{
	g_autofree Dwarf_Frame *frame = NULL;
	bool is_signal;
	Dwarf_Op *cfa;
	size_t count;

	if (dwarf_cfi_addrframe(peer, address, &frame) != 0) {
		assert_int_equal(rule->kind, UNWIND_NONE);
		return;
	}
	dwarf_frame_info(frame, NULL, NULL, &is_signal);
	assert_int_equal(rule->kind == UNWIND_SIGNAL, is_signal);
	if (rule->kind == UNWIND_END)
		compare_saved(frame, 16, SAVED_UNCHANGED, 0);
	if (rule->kind < UNWIND_SP || rule->kind > UNWIND_BX)
		return;
	assert_int_equal(dwarf_frame_cfa(frame, &cfa, &count), 0);
	assert_int_equal(cfa->number, rule->kind == UNWIND_SP   ? 7
				      : rule->kind == UNWIND_BP ? 6
								: 3);
	assert_int_equal(cfa->number2, rule->cfa_offset);
	compare_saved(frame, 16, SAVED_AT_CFA, -8);
	compare_saved(frame, 6, rule->bp_saved, rule->bp_offset);
	compare_saved(frame, 3, rule->bx_saved, rule->bx_offset);
}

static bool is_described(Dwarf_CFI *peer, u64 address)
{
	g_autofree Dwarf_Frame *frame = NULL;

	return dwarf_cfi_addrframe(peer, address, &frame) == 0;
}

/* Checks both ends of every row, and returns a bit for each kind of rule that it met. */
static u32 check_library(const char *path)
{
	auto_elf *elf = elf_of_path(path);
	Elf *peer_elf = elf_begin(elf_file_fd(elf), ELF_C_READ_MMAP, NULL);
	Dwarf_CFI *peer = dwarf_getcfi_elf(peer_elf);
	u32 kinds = 0, given_up = 0;
	struct unwind_rows table;
	u64 address;

	assert_int_equal(unwind_rows_read(elf, &table), 0);
	for (u32 i = 0; i + 1 < table.rows->len; i++) {
		const struct unwind_row *row = &g_array_index(table.rows, struct unwind_row, i);
		const struct unwind_rule *rule =
			&g_array_index(table.rules, struct unwind_rule, row->rule);

		assert_true(row[0].file_offset < row[1].file_offset && row[0].rule != row[1].rule);
		assert_true(elf_file_offset_to_address(elf, row->file_offset, &address));
		compare_with_libdw(peer, address, rule);
		compare_with_libdw(peer, address + row[1].file_offset - row->file_offset - 1, rule);
		given_up += rule->kind == UNWIND_NONE && is_described(peer, address);
		kinds |= 1u << rule->kind;
	}
	/* Only the likes of longjmp and vfork, which hold the return address in a register. */
	assert_in_range(given_up, 0, 20);
	unwind_rows_clear(&table);
	dwarf_cfi_end(peer);
	elf_end(peer_elf);
	return kinds;
}

TEST(real_libraries_agree_with_libdw)
{
	u32 expected = 1 << UNWIND_END | 1 << UNWIND_BP | 1 << UNWIND_PLT | 1 << UNWIND_SIGNAL;

	elf_version(EV_CURRENT);
	assert_int_equal(check_library(LIBC) & expected, expected);
	assert_true(check_library("/lib64/ld-linux-x86-64.so.2") & 1 << UNWIND_BX);
	assert_true(check_library("/usr/lib/x86_64-linux-gnu/libstdc++.so.6") & 1 << UNWIND_SP);
	assert_true(check_library("/proc/self/exe") & 1 << UNWIND_END);
}

static void remove_sections(Elf64_Ehdr *header)
{
	header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
}

static void remove_index(Elf64_Ehdr *header)
{
	Elf64_Phdr *segments = (void *)((u8 *)header + header->e_phoff);

	for (u32 i = 0; i < header->e_phnum; i++)
		if (segments[i].p_type == PT_GNU_EH_FRAME)
			segments[i].p_type = PT_NULL;
}

static struct elf_file *copy_of_libc(void (*damage)(Elf64_Ehdr *header))
{
	g_autofree char *bytes = NULL;
	size_t size;

	assert_true(g_file_get_contents(LIBC, &bytes, &size, NULL));
	damage((Elf64_Ehdr *)bytes);
	return elf_of_bytes(bytes, size);
}

static void expect_same_as_libc(void (*damage)(Elf64_Ehdr *header))
{
	auto_elf *whole = elf_of_path(LIBC);
	auto_elf *damaged = copy_of_libc(damage);
	struct elf_symbol function, bounds;
	struct unwind_rows expected, table;

	assert_int_equal(unwind_rows_read(whole, &expected), 0);
	assert_int_equal(unwind_rows_read(damaged, &table), 0);
	assert_int_equal(table.rows->len, expected.rows->len);
	assert_memory_equal(table.rows->data, expected.rows->data,
			    table.rows->len * sizeof(struct unwind_row));
	assert_true(elf_file_find_export(damaged, "malloc", &function));
	assert_true(unwind_function_at(damaged, function.address + 9, &bounds));
	assert_memory_equal(&bounds, &function, sizeof(bounds));
	unwind_rows_clear(&table);
	unwind_rows_clear(&expected);
}

TEST(either_sections_or_the_index_will_do)
{
	expect_same_as_libc(remove_sections);
	expect_same_as_libc(remove_index);
}

TEST(a_file_cut_short_under_us_is_an_error)
{
	auto_elf *elf = copy_of_libc(remove_index);
	struct elf_symbol function;
	struct unwind_rows table;

	assert_int_equal(ftruncate(elf_file_fd(elf), 100), 0);
	assert_int_equal(unwind_rows_read(elf, &table), -ENOENT);
	assert_false(elf_file_find(elf, "malloc", &function));
}

struct score {
	struct elf_file *elf;
	struct elf_symbol text;
	GArray *code;
	u32 calls, right;
};

static void score_call(u64 offset, const struct unwind_rule *rule, void *context)
{
	struct score *score = context;
	u64 address = score->text.address + offset;
	u32 index;

	if (!instructions_find(score->code, address, &index) ||
	    g_array_index(score->code, struct instruction, index).effect != EFFECT_CALL)
		return;

	struct unwind_rule truth = unwind_rule_at(score->elf, address);

	/* Where the truth goes by rbp, a rule that goes by rsp may be right as well. */
	if (truth.kind != rule->kind && truth.kind != UNWIND_SP)
		return;
	score->calls++;
	score->right += rule->kind == truth.kind && rule->cfa_offset == truth.cfa_offset &&
			rule->bp_saved == truth.bp_saved && rule->bp_offset == truth.bp_offset;
}

TEST(rules_from_instructions_agree_with_the_compilers)
{
	auto_elf *elf = elf_of_path("/usr/lib/x86_64-linux-gnu/libglib-2.0.so.0");
	g_autoptr(GArray) entries = unwind_code_entries(elf);
	g_autoptr(GArray) code = array_new(struct instruction);
	Elf64_Shdr text;

	assert_true(elf_file_section(elf, ".text", &text));

	struct score score = {.elf = elf, .text = {text.sh_addr, text.sh_size}, .code = code};

	instructions_decode(elf, &score.text, code);
	unwind_code_infer(elf, &score.text, entries, score_call, &score);
	print_message("%u of %u calls\n", score.right, score.calls);
	assert_true(score.calls > 100 && score.right > 0.98 * score.calls);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(expressions_become_rules),
		cmocka_unit_test(real_libraries_agree_with_libdw),
		cmocka_unit_test(rules_from_instructions_agree_with_the_compilers),
		cmocka_unit_test(either_sections_or_the_index_will_do),
		cmocka_unit_test(a_file_cut_short_under_us_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
