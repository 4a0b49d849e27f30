/*
 * Decodes arm64 instructions, and says what a probe on each would do. Every instruction has four
 * bytes, and the few kinds that matter here are told apart by fixed bits.
 */
#include "binary/instruction.h"

#define INSTRUCTION_BYTES 4
#define LINK_REGISTER 30

static bool matches(u32 word, u32 mask, u32 value)
{
	return (word & mask) == value;
}

static u32 field(u32 word, u32 first_bit, u32 bits)
{
	return word >> first_bit & ((1u << bits) - 1);
}

static s64 signed_field(u32 word, u32 first_bit, u32 bits)
{
	return (s32)(word << (32 - first_bit - bits)) >> (32 - bits);
}

static bool is_adr_or_adrp(u32 word)
{
	return matches(word, 0x1f000000, 0x10000000);
}

static bool is_nop_or_bti(u32 word)
{
	return word == 0xd503201f || matches(word, 0xffffff3f, 0xd503241f);
}

/*
 * Returns the bit of `writes` for a register. A return probe needs both x30 and the stack pointer
 * unchanged, so x30 counts as WRITES_SP. Number 31 is the stack pointer or the zero register, and
 * it is safe to treat both as the stack pointer.
 */
static u8 register_bit(u32 number)
{
	return number < MAX_REGISTER_ARGUMENTS ? 1u << number
	       : number >= LINK_REGISTER       ? WRITES_SP
					       : 0;
}

static u8 writes_of_transfer(u32 word)
{
	bool is_pair = matches(word, 0x3a000000, 0x28000000);
	bool has_offset = matches(word, 0x3b000000, 0x39000000);
	bool has_index = matches(word, 0x3b200000, 0x38000000);
	bool moves_base = is_pair ? field(word, 23, 1) : has_index && field(word, 10, 1);
	u8 moved =
		register_bit(field(word, 0, 5)) | (is_pair ? register_bit(field(word, 10, 5)) : 0);

	if (!is_pair && !has_offset && !has_index)
		return WRITES_UNKNOWN;
	/* A store writes no register. But once x30 is stored, a return probe would come too late.
	 */
	return (field(word, 22, is_pair ? 1 : 2) ? moved : moved & WRITES_SP) |
	       (moves_base ? register_bit(field(word, 5, 5)) : 0);
}

static u8 writes_of(u32 word)
{
	bool has_immediate = matches(word, 0x1c000000, 0x10000000);
	bool has_registers = matches(word, 0x0e000000, 0x0a000000);
	bool is_compare =
		matches(word, 0x3f00001f, 0x3100001f) || matches(word, 0x3f00001f, 0x2b00001f);
	bool reads_system_register = matches(word, 0xfff00000, 0xd5300000);

	if (is_nop_or_bti(word) || is_compare)
		return 0;
	/* The other hints include paciasp, which signs x30. */
	if (matches(word, 0xfffff01f, 0xd503201f))
		return WRITES_SP;
	if (matches(word, 0x0a000000, 0x08000000))
		return writes_of_transfer(word);
	if (!has_immediate && !has_registers && !reads_system_register)
		return WRITES_UNKNOWN;
	if (field(word, 5, 5) == LINK_REGISTER ||
	    (has_registers && field(word, 16, 5) == LINK_REGISTER))
		return WRITES_SP | register_bit(field(word, 0, 5));
	return register_bit(field(word, 0, 5));
}

/* An entry of the PLT is `adrp x16`, `ldr x17, [x16, #offset]`, `add x16` and `br x17`. */
static bool decode_plt_entry(const u32 *jump, struct instruction *out)
{
	u32 adrp = jump[-3], load = jump[-2];
	s64 pages = signed_field(adrp, 5, 19) * 4 + field(adrp, 29, 2);

	if (*jump != 0xd61f0220 || !matches(adrp, 0x9f00001f, 0x90000010) ||
	    !matches(load, 0xffc003ff, 0xf9400211) || !matches(jump[-1], 0xffc003ff, 0x91000210))
		return false;
	out->target = (out[-3].address & ~0xfffULL) + pages * 0x1000 + field(load, 10, 12) * 8ULL;
	out[-1].is_padding = out[-2].is_padding = out[-3].is_padding = true;
	return true;
}

/* A switch ends in `add xN, base, offset` and `br xN`. */
static bool ends_switch(const u32 *jump)
{
	return matches(jump[-1], 0xff000000, 0x8b000000) &&
	       field(jump[-1], 0, 5) == field(*jump, 5, 5);
}

/* `before` is the number of instructions that precede this one, and so may be looked at. */
static enum flow flow_of(const u32 *at, size_t before, struct instruction *out)
{
	u32 word = *at;

	if (matches(word, 0x7c000000, 0x14000000)) {
		out->target = out->address + signed_field(word, 0, 26) * INSTRUCTION_BYTES;
		return word >> 31 ? FLOW_NEXT : FLOW_JUMP; /* bl or b */
	}
	if (matches(word, 0xff000000, 0x54000000) || matches(word, 0x7c000000, 0x34000000)) {
		bool tests_bit = matches(word, 0x7e000000, 0x36000000);

		out->target = out->address +
			      signed_field(word, 5, tests_bit ? 14 : 19) * INSTRUCTION_BYTES;
		return FLOW_BRANCH;
	}
	if (word == 0xd65f03c0)
		return FLOW_RETURN;
	if (matches(word, 0xfffffc1f, 0xd61f0000)) {
		if (before >= 3 && decode_plt_entry(at, out))
			return FLOW_SLOT;
		return before && ends_switch(at) ? FLOW_TABLE : FLOW_ANYWHERE;
	}
	/* Jumps and returns that authenticate their address, as retaa does, cannot be probed. */
	return matches(word, 0xfe200000, 0xd6000000) ? FLOW_ANYWHERE : FLOW_NEXT;
}

/* What arm_probe_decode_insn() simulates on every kernel: adr, adrp and plain branches. */
static bool is_emulated(u32 word)
{
	return is_adr_or_adrp(word) || matches(word, 0x5c000000, 0x14000000) ||
	       matches(word, 0xff000010, 0x54000000) || matches(word, 0xff9ffc1f, 0xd61f0000);
}

bool instructions_decode_bytes(const u8 *bytes, size_t size, u64 address, GArray *out)
{
	size_t count = size / INSTRUCTION_BYTES, first = out->len;
	g_autofree u32 *words = g_memdup2(bytes, size);

	if (address % INSTRUCTION_BYTES)
		return false;
	g_array_set_size(out, first + count);
	for (size_t i = 0; i < count; i++) {
		struct instruction *instruction =
			&g_array_index(out, struct instruction, first + i);

		*instruction = (struct instruction){
			.address = address + i * INSTRUCTION_BYTES,
			.size_bytes = INSTRUCTION_BYTES,
			.writes = writes_of(words[i]),
			.emulated = is_emulated(words[i]),
			.is_padding = is_nop_or_bti(words[i]),
			/* Before Linux 6.12, simulating a load of a literal can crash the kernel.
			 */
			.is_unsafe_to_probe = matches(words[i], 0x3b000000, 0x18000000),
		};
		instruction->flow = flow_of(&words[i], i, instruction);
	}
	return size % INSTRUCTION_BYTES == 0;
}
