/* Labels Python types and C++ classes, and marks those that a census reads in a special way. */
#include "census/type_names.h"

#include "runtime/arrow/buffer.h"
#include "runtime/cpython/newest_items.h"
#include "runtime/jax/array.h"
#include "runtime/numpy/array.h"
#include "runtime/tensorflow/buffer.h"
#include "runtime/tensorflow/tensor.h"

/* Pointers into a library that prove not to be vtables are cached too, up to this many entries. */
#define MAX_KNOWN (1 << 18)

struct known_label {
	u64 key;
	u32 label;
};

struct labeller labeller_open(struct graph *graph, const struct census_subject *subject)
{
	return (struct labeller){graph, subject, TABLE_OF(struct known_label)};
}

void labeller_close(struct labeller *labeller)
{
	table_clear(&labeller->known);
}

static u32 remember(struct labeller *labeller, u64 key, struct label label)
{
	struct known_label *known = table_put(&labeller->known, key, NULL);

	if (label.name) {
		known->label = labeller->graph->labels->len;
		g_array_append_val(labeller->graph->labels, label);
	}
	return known->label;
}

static enum label_role role_of(const struct python_type *type)
{
	bool is_parameter = false;

	if (type->flags & CPYTHON_FLAG_EXCEPTION || g_str_equal(type->name, "traceback"))
		return LABEL_EXCEPTION;
	if (g_str_equal(type->name, "code"))
		return LABEL_CODE;
	for (; type; type = type->base) {
		is_parameter |= g_str_equal(type->name, "Parameter");
		if (torch_is_tensor_type(type->name))
			return is_parameter ? LABEL_PARAMETER : LABEL_TENSOR;
		if (g_str_equal(type->name, NUMPY_ARRAY_TYPE))
			return LABEL_ARRAY;
	}
	return LABEL_PLAIN;
}

static enum xla_array xla_array_of(const struct python_type *type)
{
	if (g_str_equal(type->name, JAX_ARRAY_TYPE))
		return XLA_JAX_ARRAY;
	return g_str_equal(type->name, TENSORFLOW_TENSOR_TYPE) ? XLA_TENSORFLOW_TENSOR : XLA_NONE;
}

/* The key is our own pointer made odd, so it cannot equal a vtable address in the target. */
u32 label_of_type(struct labeller *labeller, const struct python_type *type)
{
	u64 key = (uintptr_t)type | 1;
	const struct known_label *known = table_find(&labeller->known, key);

	if (known)
		return known->label;
	return remember(labeller, key,
			(struct label){g_strdup(python_type_label(type)), type,
				       .role = role_of(type), .cupy = cupy_part_of(type),
				       .xla = xla_array_of(type)});
}

/* Type information may be on pages that the target has never touched. */
static bool read_constant(const struct remote *self, u64 address, void *out, size_t size)
{
	const struct census_subject *subject = self->context;

	return remote_read(&subject->memory, address, out, size) ||
	       remote_read(&subject->direct, address, out, size);
}

u32 label_of_class(struct labeller *labeller, u64 address)
{
	const struct census_subject *subject = labeller->subject;
	struct cxx_class class;
	u64 table;

	if (!remote_read(&subject->memory, address, &table, sizeof(table)) || !table || table % 8)
		return 0;
	const struct known_label *known = table_find(&labeller->known, table);

	if (known)
		return known->label;
	const struct proc_mapping *mapping = proc_maps_find(&subject->maps, table);

	if (!mapping || !mapping->inode || mapping->shared || labeller->known.count >= MAX_KNOWN)
		return 0;
	if (!cxx_class_read(&(struct remote){read_constant, .context = (void *)subject}, table,
			    &class))
		return remember(labeller, table, (struct label){0});
	return remember(labeller, table,
			(struct label){.name = cxx_class_label(&class),
				       .torch = torch_part_of(&class),
				       .element_bytes = tensorflow_element_bytes(&class),
				       .is_arrow = arrow_has_class(&class),
				       .is_arrow_buffer = arrow_is_owning_buffer(&class),
				       .is_shared_block = cxx_class_is_shared_block(&class)});
}
