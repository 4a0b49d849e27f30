/* Reads type information as the Itanium C++ ABI lays it out. */
#include "runtime/cxx/classes.h"

#include "symbol/demangle.h"

#define MAX_BASES 16
#define MAX_LABEL_BYTES 120

/* A std::type_info. It is itself an object, whose class says how the base classes are listed. */
struct type_record {
	u64 table, name;
	u64 only_base, first_of_bases;
};

struct table_head {
	u64 offset_to_top, type;
};

static bool read_name(const struct remote *from, u64 address, char out[CXX_MAX_NAME_BYTES])
{
	size_t first = MIN(CXX_MAX_NAME_BYTES - 1, SMALL_PAGE_BYTES - address % SMALL_PAGE_BYTES);

	memset(out, 0, CXX_MAX_NAME_BYTES);
	if (!remote_read(from, address, out, first))
		return false;
	if (strlen(out) == first)
		remote_read(from, address + first, out + first, CXX_MAX_NAME_BYTES - 1 - first);
	return *out;
}

static bool read_type_of(const struct remote *from, u64 table, struct type_record *out)
{
	struct table_head head;

	return remote_read(from, table - sizeof(head), &head, sizeof(head)) &&
	       !head.offset_to_top && remote_read(from, head.type, out, sizeof(*out));
}

/* Returns false if `type` does not describe a class. Sets `base` to 0 if the class has no base. */
static bool find_base(const struct remote *from, const struct type_record *type, u64 *base)
{
	char kind[CXX_MAX_NAME_BYTES];
	struct type_record own;

	if (!read_type_of(from, type->table, &own) || !read_name(from, own.name, kind) ||
	    !g_str_has_prefix(kind, "N10__cxxabiv1"))
		return false;
	*base = strstr(kind, "__si_")    ? type->only_base
		: strstr(kind, "__vmi_") ? type->first_of_bases
					 : 0;
	return true;
}

bool cxx_class_read(const struct remote *from, u64 table, struct cxx_class *out)
{
	char name[CXX_MAX_NAME_BYTES];
	struct type_record type;
	u64 base;

	if (!read_type_of(from, table, &type) || !find_base(from, &type, &base) ||
	    !read_name(from, type.name, out->name))
		return false;
	g_strlcpy(out->root_name, out->name, sizeof(out->root_name));
	for (u32 i = 0; base && i < MAX_BASES; i++) {
		if (!remote_read(from, base, &type, sizeof(type)) ||
		    !find_base(from, &type, &base) || !read_name(from, type.name, name))
			break;
		/* Stop at a reference-counting mixin, which does not identify the class. */
		if (strstr(name, "enable_shared_from_this") || strstr(name, "intrusive_ptr_target"))
			break;
		g_strlcpy(out->root_name, name, sizeof(out->root_name));
	}
	return true;
}

bool cxx_class_is_shared_block(const struct cxx_class *class)
{
	return g_str_has_prefix(class->name + (*class->name == '*'), "St23_Sp_counted_ptr_inplace");
}

/* Returns the first argument of a template name. It modifies `name` in place. */
static char *first_argument(char *name)
{
	char *start = strchr(name, '<'), *at = start;

	for (int depth = 0; at && *at; at++) {
		depth += (*at == '<') - (*at == '>');
		if (!depth || (depth == 1 && *at == ',')) {
			*at = 0;
			return start + 1;
		}
	}
	return name;
}

char *cxx_class_label(const struct cxx_class *class)
{
	static const char prefix[] = "typeinfo name for ";
	/* A star marks a class that is local to its file. */
	g_autofree char *symbol = g_strconcat("_ZTS", class->name + (*class->name == '*'), NULL);
	g_autofree char *text = demangle(symbol);

	if (!g_str_has_prefix(text, prefix))
		return g_strndup(class->name, MAX_LABEL_BYTES);
	char *name = text + strlen(prefix);

	return g_strndup(cxx_class_is_shared_block(class) ? first_argument(name) : name,
			 MAX_LABEL_BYTES);
}
