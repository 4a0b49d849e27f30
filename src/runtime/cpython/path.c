/* Spelling a path from a root as a programmer would: `__main__.trainer.history['loss']`. */
#include "runtime/cpython/scan.h"

#include "symbol/source.h"

#define MAX_PATH_CHARACTERS 4096

struct naming {
	struct python_heap *heap;
	GString *name;
	u32 steps;
	bool in_user_code;
};

static bool append_string(struct naming *naming, const char *before, u64 address, const char *after)
{
	g_autofree char *text = python_heap_string(naming->heap, address);

	if (text)
		g_string_append_printf(naming->name, "%s%s%s", before, text, after);
	return text;
}

/* An int of up to two 30-bit digits. From 3.12, its sign and size share a word. */
static bool read_integer(const struct python_heap *heap, const struct python_object *object,
			 s64 *out)
{
	bool is_tagged = heap->layout->stack.minor >= 12;
	bool is_negative = is_tagged ? (object->size & 3) == 2 : (s64)object->size < 0;
	u64 count = is_tagged ? object->size >> 3 : is_negative ? -object->size : object->size;
	u32 digits[2] = {0};

	if (!(object->type->flags & CPYTHON_FLAG_INTEGER) || count > G_N_ELEMENTS(digits) ||
	    !remote_read(&heap->memory, object->address + CPYTHON_INTEGER_DIGITS, digits,
			 count * sizeof(*digits)))
		return false;
	*out = (digits[0] | (s64)digits[1] << 30) * (is_negative ? -1 : 1);
	return true;
}

static bool append_key(struct naming *naming, u64 address)
{
	struct python_object key;
	s64 number;

	if (append_string(naming, "['", address, "']"))
		return true;
	if (!python_heap_object(naming->heap, address, &key))
		return false;
	if (read_integer(naming->heap, &key, &number))
		g_string_append_printf(naming->name, "[%" PRId64 "]", number);
	else
		g_string_append_printf(naming->name, "[<%s>]", key.type->name);
	return true;
}

static bool append_edge(struct naming *naming, const struct python_edge *edge)
{
	char member[64];

	switch (edge->kind) {
	case EDGE_ATTRIBUTE:
		return append_string(naming, naming->name->len ? "." : "", edge->label, "");
	case EDGE_LOCAL:
		return append_string(naming, ".<locals>.", edge->label, "");
	case EDGE_CLOSURE:
		return append_string(naming, ".<closure>.", edge->label, "");
	case EDGE_DEFAULT:
		return append_string(naming, ".<defaults>.", edge->label, "");
	case EDGE_VALUE:
		return append_key(naming, edge->label);
	case EDGE_MEMBER:
		g_string_append_c(naming->name, '.');
		if (!python_heap_text(naming->heap, edge->label, member, sizeof(member)))
			return false;
		g_string_append(naming->name, member);
		break;
	case EDGE_INDEX:
		g_string_append_printf(naming->name, "[%" PRIu64 "]", edge->label);
		break;
	case EDGE_KEY:
		g_string_append(naming->name, ".<key>");
		break;
	case EDGE_CLASS:
		g_string_append(naming->name,
				edge->label == CPYTHON_TYPE_BASE ? ".__base__" : ".__class__");
		break;
	case EDGE_DICT:
		g_string_append(naming->name, ".__dict__");
		break;
	case EDGE_INTERNAL:
		g_string_append(naming->name, ".<internal>");
		break;
	}
	return true;
}

struct wanted_attribute {
	const struct python_heap *heap;
	const char *name;
	u64 value;
};

static void match_attribute(void *context, const struct python_edge *edge)
{
	struct wanted_attribute *wanted = context;
	g_autofree char *name = wanted->value || edge->kind != EDGE_ATTRIBUTE
					? NULL
					: python_heap_string(wanted->heap, edge->label);

	if (name && !strcmp(name, wanted->name))
		wanted->value = edge->child;
}

/* Of a module or of a dict of globals. Their names come among the first entries. */
static u64 find_global(struct python_heap *heap, u64 namespace, const char *name)
{
	struct wanted_attribute wanted = {heap, name, 0};
	struct python_visitor visitor = {match_attribute, &wanted, .oldest = 32};
	struct python_object module;

	if (python_heap_object_of(heap, namespace, OBJECT_MODULE, &module))
		python_visit_object(heap, &module, &visitor);
	else
		python_visit_dict(heap, namespace, EDGE_ATTRIBUTE, &visitor);
	return wanted.value;
}

static bool is_user_file(const struct python_heap *heap, u64 address)
{
	g_autofree char *file =
		cpython_read_string(heap->layout, &heap->memory, address, MAX_PATH_CHARACTERS);

	return file && source_origin_of_python(file) == ORIGIN_USER;
}

static bool is_user_module(const struct naming *naming, u64 namespace)
{
	return !strcmp(naming->name->str, "__main__") ||
	       is_user_file(naming->heap, find_global(naming->heap, namespace, "__file__"));
}

static bool start_at_frame(struct naming *naming, u64 frame)
{
	const struct python_layout *layout = &naming->heap->layout->stack;
	u64 code = python_frame_code(naming->heap, frame);

	naming->in_user_code = is_user_file(
		naming->heap, python_heap_word(naming->heap, code + layout->code_file));
	return code && append_string(naming, "",
				     python_heap_word(naming->heap, code + layout->code_name), "");
}

static bool start_at_root(struct naming *naming, const struct scan_node *root)
{
	if (root->role == ROLE_FRAME)
		return start_at_frame(naming, root->address);
	if (root->role == ROLE_GLOBALS) {
		if (!append_string(naming, "", find_global(naming->heap, root->address, "__name__"),
				   ""))
			g_string_append(naming->name, "<globals>");
		naming->in_user_code = is_user_module(naming, root->address);
	}
	return true;
}

static bool append_path(struct naming *naming, const struct python_scan *scan,
			const struct scan_node *node, bool is_last)
{
	struct python_object generator;
	struct python_edge edge;

	if (node->parent == NO_PARENT)
		return start_at_root(naming, node);
	const struct scan_node *parent = python_scan_node(scan, node->parent);

	/* The variable itself may have a new container by now, as after `x = x + [item]`. */
	if (!python_scan_follow(naming->heap, parent, node->edge, node->address, &edge) ||
	    (edge.child != node->address && !is_last))
		return false;
	/* A generator's function says more than the way to the generator does. */
	bool restarts = edge.kind == EDGE_LOCAL && parent->role == ROLE_OBJECT &&
			python_heap_object(naming->heap, parent->address, &generator);

	if (!(restarts ? start_at_frame(naming, python_generator_frame(naming->heap, &generator))
		       : append_path(naming, scan, parent, false)) ||
	    !append_edge(naming, &edge))
		return false;
	if (parent->role == ROLE_MODULES)
		naming->in_user_code = is_user_module(naming, node->address);
	else
		naming->steps++;
	return true;
}

bool python_scan_path(struct python_heap *heap, const struct python_scan *scan, u32 node,
		      struct python_path *out)
{
	const struct scan_node *end = python_scan_node(scan, node);
	struct naming naming = {.heap = heap, .name = g_string_new(NULL)};
	bool found = append_path(&naming, scan, end, true);

	if (end->role != ROLE_OBJECT)
		g_string_append(naming.name,
				end->role == ROLE_MODULES ? "sys.modules" : ".__dict__");
	*out = (struct python_path){g_string_free(naming.name, !found), naming.steps,
				    naming.in_user_code};
	return found;
}
