/* Decodes an instruction, and says what a probe on it would do. */
#include "binary/instruction.h"

#include <capstone/capstone.h>
#include <sys/syscall.h>

#define WRITES_DX (1u << 2)

static u8 register_bit(x86_reg name)
{
	static const x86_reg parts[MAX_REGISTER_ARGUMENTS + 1][5] = {
		{X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL},
		{X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL},
		{X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH},
		{X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH},
		{X86_REG_R8, X86_REG_R8D, X86_REG_R8W, X86_REG_R8B},
		{X86_REG_R9, X86_REG_R9D, X86_REG_R9W, X86_REG_R9B},
		{X86_REG_RSP, X86_REG_ESP, X86_REG_SP, X86_REG_SPL},
	};

	for (u32 bit = 0; bit < G_N_ELEMENTS(parts); bit++)
		for (u32 i = 0; i < G_N_ELEMENTS(parts[0]); i++)
			if (parts[bit][i] == name)
				return 1u << bit;
	return 0;
}

/*
 * Capstone's lists of written registers are incomplete, so only the instructions named here are
 * trusted to write nothing but their first operand.
 */
static bool writes_first_operand_only(const cs_insn *decoded)
{
	static const x86_insn known[] = {
		X86_INS_MOV,    X86_INS_MOVABS, X86_INS_MOVZX,  X86_INS_MOVSX, X86_INS_MOVSXD,
		X86_INS_LEA,    X86_INS_ADD,    X86_INS_SUB,    X86_INS_ADC,   X86_INS_SBB,
		X86_INS_AND,    X86_INS_OR,     X86_INS_XOR,    X86_INS_NOT,   X86_INS_NEG,
		X86_INS_INC,    X86_INS_DEC,    X86_INS_SHL,    X86_INS_SHR,   X86_INS_SAR,
		X86_INS_ROL,    X86_INS_ROR,    X86_INS_BSF,    X86_INS_BSR,   X86_INS_LZCNT,
		X86_INS_TZCNT,  X86_INS_POPCNT, X86_INS_MOVD,   X86_INS_MOVQ,  X86_INS_MOVAPS,
		X86_INS_MOVUPS, X86_INS_MOVDQA, X86_INS_MOVDQU, X86_INS_PXOR,  X86_INS_XORPS,
		X86_INS_VPXOR,  X86_INS_VXORPS, X86_INS_IMUL,
	};

	for (u32 i = 0; i < G_N_ELEMENTS(known); i++)
		if (decoded->id == known[i])
			return true;
	return g_str_has_prefix(decoded->mnemonic, "cmov") ||
	       (g_str_has_prefix(decoded->mnemonic, "set") && decoded->detail->x86.op_count == 1);
}

static bool is_padding(const cs_insn *decoded)
{
	return decoded->id == X86_INS_NOP || decoded->id == X86_INS_ENDBR64;
}

static u8 writes_of(const cs_insn *decoded)
{
	const cs_x86 *x86 = &decoded->detail->x86;
	u32 id = decoded->id;

	if (is_padding(decoded) || id == X86_INS_CMP || id == X86_INS_TEST || id == X86_INS_BT)
		return 0;
	if (id == X86_INS_MUL || (id == X86_INS_IMUL && x86->op_count == 1))
		return WRITES_DX;
	if (id == X86_INS_PUSH)
		return WRITES_SP;
	if (!writes_first_operand_only(decoded) || !x86->op_count)
		return WRITES_UNKNOWN;
	return x86->operands[0].type == X86_OP_REG ? register_bit(x86->operands[0].reg) : 0;
}

static bool is_register_push(const cs_insn *decoded)
{
	const u8 *bytes = decoded->bytes;

	return (decoded->size == 1 && (bytes[0] & 0xf8) == 0x50) ||
	       (decoded->size == 2 && bytes[0] == 0x41 && (bytes[1] & 0xf8) == 0x50);
}

/*
 * The instructions that every kernel emulates under a uprobe: those that branch_setup_xol_ops() and
 * push_setup_xol_ops() accept, without prefixes.
 */
static bool is_emulated(const cs_insn *decoded)
{
	u8 opcode = decoded->bytes[0];

	return opcode == 0x90 || opcode == 0xe8 || opcode == 0xe9 || opcode == 0xeb ||
	       (opcode & 0xf0) == 0x70 || (opcode == 0x0f && (decoded->bytes[1] & 0xf0) == 0x80) ||
	       is_register_push(decoded);
}

static bool is_in_group(const cs_insn *decoded, u8 group)
{
	return memchr(decoded->detail->groups, group, decoded->detail->groups_count);
}

/*
 * Recognises `movsxd A, [B + C*4]`, `add A, B`, `jmp A`, which is a switch in position-independent
 * code.
 */
struct switch_watch {
	bool has_loaded_entry;
	x86_reg sum;
};

static void watch_for_switch(struct switch_watch *watch, const cs_insn *decoded)
{
	const cs_x86_op *operands = decoded->detail->x86.operands;

	if (decoded->id == X86_INS_MOVSXD && operands[1].type == X86_OP_MEM &&
	    operands[1].mem.scale == 4)
		watch->has_loaded_entry = true;
	else if (decoded->id == X86_INS_ADD && watch->has_loaded_entry &&
		 operands[0].type == X86_OP_REG && operands[1].type == X86_OP_REG)
		watch->sum = operands[0].reg;
	else if (is_in_group(decoded, CS_GRP_JUMP) || is_in_group(decoded, CS_GRP_RET))
		*watch = (struct switch_watch){0};
}

static enum flow flow_of(const cs_insn *decoded, const struct switch_watch *watch, u64 *target)
{
	const cs_x86_op *operand = &decoded->detail->x86.operands[0];

	if (decoded->id == X86_INS_RET)
		return FLOW_RETURN;
	if (is_in_group(decoded, CS_GRP_CALL) ||
	    (!is_in_group(decoded, CS_GRP_JUMP) && !is_in_group(decoded, CS_GRP_BRANCH_RELATIVE)))
		return FLOW_NEXT;
	if (operand->type == X86_OP_IMM) {
		*target = operand->imm;
		return decoded->id == X86_INS_JMP ? FLOW_JUMP : FLOW_BRANCH;
	}
	if (operand->type == X86_OP_REG)
		return operand->reg == watch->sum ? FLOW_TABLE : FLOW_ANYWHERE;
	if (operand->mem.base == X86_REG_RIP) {
		*target = decoded->address + decoded->size + operand->mem.disp;
		return FLOW_SLOT;
	}
	return operand->mem.base == X86_REG_INVALID && operand->mem.scale == 8 ? FLOW_TABLE
									       : FLOW_ANYWHERE;
}

static bool is_register(const cs_x86_op *operand, x86_reg name)
{
	return operand->type == X86_OP_REG && operand->reg == name;
}

static enum effect effect_on_sp(u32 id, const cs_x86_op *source, s32 *amount)
{
	if ((id == X86_INS_ADD || id == X86_INS_SUB) && source->type == X86_OP_IMM) {
		*amount = id == X86_INS_ADD ? source->imm : -source->imm;
		return EFFECT_MOVE_SP;
	}
	if (id == X86_INS_MOV && is_register(source, X86_REG_RBP))
		return EFFECT_SP_FROM_BP;
	if (id != X86_INS_LEA || source->mem.index != X86_REG_INVALID)
		return EFFECT_LOSE_SP;
	*amount = source->mem.disp;
	return source->mem.base == X86_REG_RSP   ? EFFECT_MOVE_SP
	       : source->mem.base == X86_REG_RBP ? EFFECT_SP_FROM_BP
						 : EFFECT_LOSE_SP;
}

/* Needs `out->writes`. Sets the amount or the target, where the effect has one. */
static enum effect effect_of(const cs_insn *decoded, struct instruction *out)
{
	const cs_x86_op *first = &decoded->detail->x86.operands[0], *second = first + 1;

	switch (decoded->id) {
	case X86_INS_PUSH:
	case X86_INS_POP:
		out->amount = decoded->id == X86_INS_PUSH ? -8 : 8;
		return out->is_push && is_register(first, X86_REG_RBP) ? EFFECT_PUSH_BP
								       : EFFECT_MOVE_SP;
	case X86_INS_LEAVE:
		out->amount = 8;
		return EFFECT_SP_FROM_BP;
	case X86_INS_CALL:
		out->target = first->type == X86_OP_IMM ? first->imm : 0;
		return EFFECT_CALL;
	case X86_INS_HLT:
	case X86_INS_UD2:
	case X86_INS_INT3:
		return EFFECT_TRAP;
	case X86_INS_SYSCALL:
		return EFFECT_SYSCALL;
	default:
		break;
	}
	if (out->writes & WRITES_SP)
		return effect_on_sp(decoded->id, second, &out->amount);
	if (decoded->id == X86_INS_LEA && second->mem.base == X86_REG_RIP) {
		out->target = decoded->address + decoded->size + second->mem.disp;
		return EFFECT_TAKE_ADDRESS;
	}
	if (decoded->id == X86_INS_XOR && is_register(second, first->reg) &&
	    (is_register(first, X86_REG_RBP) || is_register(first, X86_REG_EBP)))
		return EFFECT_CLEAR_BP;
	if (decoded->id != X86_INS_MOV)
		return EFFECT_NONE;
	if (is_register(first, X86_REG_RBP) && is_register(second, X86_REG_RSP))
		return EFFECT_SET_BP;
	return is_register(first, X86_REG_RAX) && second->type == X86_OP_IMM &&
			       second->imm == SYS_rt_sigreturn
		       ? EFFECT_NAME_SIGRETURN
		       : EFFECT_NONE;
}

static bool decode_bytes(const u8 *bytes, size_t size, u64 address, GArray *out)
{
	struct switch_watch watch = {0};
	csh handle;

	if (cs_open(CS_ARCH_X86, CS_MODE_64, &handle) != CS_ERR_OK)
		return false;
	cs_option(handle, CS_OPT_DETAIL, CS_OPT_ON);

	cs_insn *decoded = cs_malloc(handle);

	while (size && cs_disasm_iter(handle, &bytes, &size, &address, decoded)) {
		/* Capstone 4 gets the length of these traps wrong. */
		if (decoded->bytes[decoded->size - 1] == 0xb9 && decoded->size <= 3 &&
		    g_str_has_prefix(decoded->mnemonic, "ud")) {
			size++;
			break;
		}

		struct instruction instruction = {
			.address = decoded->address,
			.size_bytes = decoded->size,
			.writes = writes_of(decoded),
			.emulated = is_emulated(decoded),
			.is_padding = is_padding(decoded),
			.is_push = is_register_push(decoded),
			/*
			 * The kernel may turn a probed long nop into a system call, which a seccomp
			 * filter may forbid.
			 */
			.is_unsafe_to_probe = decoded->id == X86_INS_NOP && decoded->size >= 5,
		};

		instruction.flow = flow_of(decoded, &watch, &instruction.target);
		instruction.effect = effect_of(decoded, &instruction);
		watch_for_switch(&watch, decoded);
		g_array_append_val(out, instruction);
	}
	cs_free(decoded, 1);
	cs_close(&handle);
	return !size;
}

/* Capstone 4 sorts a table of its own at its first instruction, without a lock. */
static void *warm_up(G_GNUC_UNUSED void *unused)
{
	g_autoptr(GArray) ignored = array_new(struct instruction);

	decode_bytes((const u8[]){0x48, 0x89, 0xf8}, 3, 0, ignored);
	return NULL;
}

bool instructions_decode_bytes(const u8 *bytes, size_t size, u64 address, GArray *out)
{
	static GOnce once = G_ONCE_INIT;

	g_once(&once, warm_up, NULL);
	return decode_bytes(bytes, size, address, out);
}
