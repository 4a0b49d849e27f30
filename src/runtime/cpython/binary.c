/* Finds CPython's version, symbols and offsets in its ELF file. */
#include "runtime/cpython/binary.h"

#include "binary/probe_site.h"

/* The release level in PY_VERSION_HEX from which a version's structures no longer change. */
#define RELEASE_CANDIDATE 0xc

/* Py_Version exists from 3.11. Before that, the newest of these exports gives the version. */
static const struct {
	const char *symbol;
	u32 version_hex;
} first_exports[] = {
	{"Py_NewRef", 0x030a00f0},     {"PyCMethod_New", 0x030900f0}, {"Py_RunMain", 0x030800f0},
	{"PyContext_New", 0x030700f0}, {"PyOS_FSPath", 0x030600f0},
};

static bool find(struct elf_file *elf, const char *name, struct elf_symbol *out)
{
	/* A fully static program exports nothing. */
	return elf_file_is_static(elf) ? elf_file_find(elf, name, out)
				       : elf_file_find_export(elf, name, out);
}

static bool has(struct elf_file *elf, const char *name)
{
	struct elf_symbol unused;

	return find(elf, name, &unused);
}

/* Returns PY_VERSION_HEX, or 0 if the version cannot be found. */
static u32 read_version(struct elf_file *elf)
{
	struct elf_symbol symbol;
	u32 version_hex;

	if (find(elf, "Py_Version", &symbol))
		return elf_file_read(elf, symbol.address, &version_hex, sizeof(version_hex))
			       ? version_hex
			       : 0;
	for (size_t i = 0; i < G_N_ELEMENTS(first_exports); i++)
		if (has(elf, first_exports[i].symbol))
			return first_exports[i].version_hex;
	return 0;
}

static bool find_eval_parts(struct elf_file *elf, struct cpython *python)
{
	g_autoptr(GArray) parts = array_new(struct elf_symbol);
	struct elf_symbol eval;

	if (!find(elf, "_PyEval_EvalFrameDefault", &eval))
		return false;
	probe_site_parts(elf, &eval, parts);
	array_for_each(struct elf_symbol, part, parts) {
		u32 count = python->eval_part_count;

		if (count < MAX_EVAL_PARTS &&
		    elf_file_address_to_offset(elf, part->address,
					       &python->eval_parts[count].file_offset))
			python->eval_parts[python->eval_part_count++].size_bytes = part->size_bytes;
	}
	return python->eval_part_count > 0;
}

struct cpython *cpython_open(struct elf_file *elf)
{
	struct elf_symbol runtime = {0}, code_type = {0};
	__u64 debug_offsets[CPYTHON_DEBUG_WORDS] = {0};

	/*
	 * Test for a function, because a program that only links to libpython may define
	 * libpython's data symbols too, through copy relocations.
	 */
	if (!has(elf, "PyEval_EvalCode"))
		return NULL;
	struct cpython *python = g_new0(struct cpython, 1);
	u32 version_hex = read_version(elf);
	u32 major = version_hex >> 24, minor = version_hex >> 16 & 0xff;
	bool is_debug = has(elf, "_Py_NegativeRefcount");
	bool has_data = find(elf, "_PyRuntime", &runtime) && find(elf, "PyCode_Type", &code_type);

	if (has_data && minor >= 13)
		has_data =
			elf_file_read(elf, runtime.address, debug_offsets, sizeof(debug_offsets));
	if (version_hex)
		g_snprintf(python->version, sizeof(python->version), "%u.%u%s%s", major, minor,
			   cpython_layout_is_free_threaded(debug_offsets) ? "t" : "",
			   is_debug ? "d" : "");
	else
		g_strlcpy(python->version, "unknown", sizeof(python->version));
	python->runtime_address = runtime.address;
	python->code_type_address = code_type.address;
	python->supported = major == 3 && (version_hex >> 4 & 0xf) >= RELEASE_CANDIDATE &&
			    has_data && !is_debug &&
			    cpython_layout_of(minor, debug_offsets, &python->layout) &&
			    find_eval_parts(elf, python);
	return python;
}

void cpython_close(struct cpython *python)
{
	g_free(python);
}

void cpython_describe(const struct cpython *python, u64 bias, struct python_process *out)
{
	*out = (struct python_process){0};
	if (!python->supported)
		return;
	out->runtime_address = python->runtime_address + bias;
	out->code_type_address = python->code_type_address + bias;
	cpython_layout_describe(&python->layout, out);
}

bool cpython_is_eval(const struct cpython *python, u64 file_offset)
{
	for (u32 i = 0; i < python->eval_part_count; i++)
		if (file_offset - python->eval_parts[i].file_offset <
		    python->eval_parts[i].size_bytes)
			return true;
	return false;
}
