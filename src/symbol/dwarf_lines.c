/* Asks libdw for an address's line and inlined calls. */
#include "symbol/dwarf_lines.h"

#include <dwarf.h>

#include "symbol/address_search.h"
#include "symbol/demangle.h"

#define MAX_NESTING 128
#define MAX_REFERENCES 8
#define MAX_SPANS (4 * 1000 * 1000)
#define MAX_OVERLAPS 16
#define MAX_SCOPE_NAME_BYTES 512
/* The most DWARF entries that one walk visits. Corrupt sibling links could make it endless. */
#define MAX_STEPS (20 * 1000 * 1000)

/* Addresses that belong to a unit or to a function. */
struct span {
	u64 start, end;
	Dwarf_Off entry;
};

struct dwarf_lines {
	Dwarf *dwarf;
	GArray *units;         /* struct span; built here, since clang writes no .debug_aranges */
	GHashTable *functions; /* maps each unit queried so far to a GArray of struct span */
};

static void add_spans(Dwarf_Die *entry, GArray *spans)
{
	struct span span = {.entry = dwarf_dieoffset(entry)};
	Dwarf_Addr base;

	for (ptrdiff_t at = 0; spans->len < MAX_SPANS &&
			       (at = dwarf_ranges(entry, at, &base, &span.start, &span.end)) > 0;)
		/* Linkers move the code that they drop to address 0 or 1. */
		if (span.start > 1 && span.start < span.end)
			g_array_append_val(spans, span);
}

static bool find_span(Dwarf *dwarf, GArray *spans, u64 address, Dwarf_Die *out)
{
	u32 after = sorted_count_up_to(spans, address);

	for (u32 i = after; i-- && after - i <= MAX_OVERLAPS;)
		if (address < g_array_index(spans, struct span, i).end)
			return dwarf_offdie(dwarf, g_array_index(spans, struct span, i).entry, out);
	return false;
}

struct dwarf_lines *dwarf_lines_open(Dwarf *dwarf)
{
	struct dwarf_lines *lines = g_new(struct dwarf_lines, 1);
	Dwarf_CU *unit = NULL;
	Dwarf_Die entry;
	u8 type;

	lines->dwarf = dwarf;
	lines->units = array_new(struct span);
	lines->functions = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	/* Do not ask for a skeleton's split unit: libdw would open a .dwo file outside the root. */
	while (dwarf_get_units(dwarf, unit, &unit, NULL, &type, &entry, NULL) == 0)
		if (type == DW_UT_compile || type == DW_UT_skeleton)
			add_spans(&entry, lines->units);
	sorted_by_address(lines->units);
	return lines;
}

void dwarf_lines_close(struct dwarf_lines *lines)
{
	if (!lines)
		return;
	g_array_unref(lines->units);
	g_hash_table_unref(lines->functions);
	g_free(lines);
}

static bool is_named_scope(int tag)
{
	return tag == DW_TAG_namespace || tag == DW_TAG_class_type ||
	       tag == DW_TAG_structure_type || tag == DW_TAG_union_type || tag == DW_TAG_module ||
	       tag == DW_TAG_subprogram;
}

static void add_functions(Dwarf_Die *parent, u32 depth, u32 *steps, GArray *spans)
{
	Dwarf_Die child;

	if (depth == MAX_NESTING || dwarf_child(parent, &child) != 0)
		return;
	do {
		int tag = dwarf_tag(&child);

		if (tag == DW_TAG_subprogram)
			add_spans(&child, spans);
		if (is_named_scope(tag) || tag == DW_TAG_lexical_block)
			add_functions(&child, depth + 1, steps, spans);
	} while (++*steps < MAX_STEPS && dwarf_siblingof(&child, &child) == 0);
}

static GArray *functions_of(struct dwarf_lines *lines, Dwarf_Die *unit)
{
	GArray *spans = g_hash_table_lookup(lines->functions, unit->addr);
	u32 steps = 0;

	if (!spans) {
		spans = array_new(struct span);
		add_functions(unit, 0, &steps, spans);
		sorted_by_address(spans);
		g_hash_table_insert(lines->functions, unit->addr, spans);
	}
	return spans;
}

/* Moves `scope` to its block or inlined call that holds the address. */
static bool descend(Dwarf_Die *scope, u64 address)
{
	Dwarf_Die child;

	if (dwarf_child(scope, &child) != 0)
		return false;
	do {
		int tag = dwarf_tag(&child);

		if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block ||
		     tag == DW_TAG_try_block || tag == DW_TAG_catch_block) &&
		    dwarf_haspc(&child, address) > 0) {
			*scope = child;
			return true;
		}
	} while (dwarf_siblingof(&child, &child) == 0);
	return false;
}

/* The function and the calls inlined into it, outermost first. */
static u32 find_calls(struct dwarf_lines *lines, Dwarf_Die *unit, u64 address,
		      Dwarf_Die calls[MAX_NESTING])
{
	Dwarf_Die scope;
	u32 count = 0;

	if (!find_span(lines->dwarf, functions_of(lines, unit), address, &scope))
		return 0;
	calls[count++] = scope;
	for (u32 depth = 1; depth < MAX_NESTING && descend(&scope, address); depth++)
		if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
			calls[count++] = scope;
	return count;
}

static Dwarf_Die declaration_of(Dwarf_Die entry)
{
	Dwarf_Attribute link;
	Dwarf_Die next;

	for (u32 i = 0; i < MAX_REFERENCES; i++) {
		if ((!dwarf_attr(&entry, DW_AT_abstract_origin, &link) &&
		     !dwarf_attr(&entry, DW_AT_specification, &link)) ||
		    !dwarf_formref_die(&link, &next))
			break;
		entry = next;
	}
	return entry;
}

/* Moves `scope` to its child that is or contains `inner`. DWARF entries have no parent links. */
static bool descend_towards(Dwarf_Die *scope, const Dwarf_Die *inner)
{
	Dwarf_Die next;

	if (dwarf_child(scope, &next) != 0)
		return false;
	do
		*scope = next;
	while (dwarf_siblingof(scope, &next) == 0 && next.addr <= inner->addr);
	return true;
}

static char *qualified_name(Dwarf_Die *function, const char *name)
{
	Dwarf_Die declaration = declaration_of(*function), scope;
	GString *text = g_string_new(NULL);
	bool has_unit = dwarf_diecu(&declaration, &scope, NULL, NULL);

	for (u32 depth = 0; has_unit && depth < MAX_NESTING &&
			    descend_towards(&scope, &declaration) && scope.addr < declaration.addr;
	     depth++) {
		int tag = dwarf_tag(&scope);
		const char *unnamed = tag == DW_TAG_namespace ? "(anonymous namespace)"
				      : g_str_has_prefix(name, "operator()") ? "{lambda}"
									     : "{unnamed type}";

		if (is_named_scope(tag))
			g_string_append_printf(text, "%.*s::", MAX_SCOPE_NAME_BYTES,
					       dwarf_diename(&scope) ?: unnamed);
	}
	g_string_append_printf(text, "%.*s", MAX_SCOPE_NAME_BYTES, name);
	return g_string_free(text, FALSE);
}

static char *name_of(Dwarf_Die *function)
{
	Dwarf_Attribute value;
	const char *linked = dwarf_formstring(
		dwarf_attr_integrate(function, DW_AT_linkage_name, &value)
			?: dwarf_attr_integrate(function, DW_AT_MIPS_linkage_name, &value));
	const char *name = dwarf_diename(function);

	/* In C, a linkage name is an internal alias such as __GI_strdup. */
	if (linked && (!name || g_str_has_prefix(linked, "_Z") || g_str_has_prefix(linked, "_R")))
		return demangle(linked);
	return name ? qualified_name(function, name) : NULL;
}

static char *whole_path(Dwarf_Die *unit, const char *file)
{
	Dwarf_Attribute value;
	const char *folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &value));

	if (!file)
		return NULL;
	if (file[0] == '/')
		return g_canonicalize_filename(file, "/");
	if (folder && folder[0] == '/')
		return g_canonicalize_filename(file, folder);
	/* Reproducible builds record no absolute compilation folder. */
	return g_strdup(g_str_has_prefix(file, "./") ? file + 2 : file);
}

static struct code_place place_of_address(Dwarf_Die *unit, u64 address)
{
	Dwarf_Line *row = dwarf_getsrc_die(unit, address);
	int line = 0;

	if (!row || dwarf_lineno(row, &line) != 0)
		return (struct code_place){0};
	return (struct code_place){.file = whole_path(unit, dwarf_linesrc(row, NULL, NULL)),
				   .line = MAX(line, 0)};
}

static struct code_place place_of_call(Dwarf_Die *unit, Dwarf_Die *call)
{
	Dwarf_Word file, line;
	Dwarf_Attribute value;
	Dwarf_Files *files;

	if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &value), &file) != 0 ||
	    dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &value), &line) != 0 ||
	    dwarf_getsrcfiles(unit, &files, NULL) != 0)
		return (struct code_place){0};
	return (struct code_place){.file = whole_path(unit, dwarf_filesrc(files, file, NULL, NULL)),
				   .line = line};
}

u32 dwarf_lines_find(struct dwarf_lines *lines, u64 address, struct code_place *places,
		     u32 capacity)
{
	Dwarf_Die unit, calls[MAX_NESTING];

	if (!find_span(lines->dwarf, lines->units, address, &unit))
		return 0;

	u32 call_count = find_calls(lines, &unit, address, calls);
	u32 count = CLAMP(call_count, 1, capacity);

	for (u32 i = 0; i < count; i++) {
		struct code_place *place = &places[count - 1 - i];

		*place = i + 1 < call_count ? place_of_call(&unit, &calls[i + 1])
					    : place_of_address(&unit, address);
		place->function = call_count ? name_of(&calls[i]) : NULL;
	}
	return count;
}
