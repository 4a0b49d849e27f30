/*
 * Reads TensorFlow's buffers. Their data is in its own allocator's regions, so heap walks miss it.
 */
#pragma once

#include "runtime/cxx/classes.h"

/* Returns the element size in bytes if this class owns a buffer of plain numbers, or else 0. */
static inline u8 tensorflow_element_bytes(const struct cxx_class *class)
{
	static const char prefix[] = "N10tensorflow12_GLOBAL__N_16BufferI";
	/* The C++ mangling codes of the types of 1, 2, 4 and 8 bytes. */
	static const char *const codes[] = {"abh", "st", "fij", "dlmxy"};
	const char *found = strstr(class->name, prefix);
	const char *element = found ? found + strlen(prefix) : "";

	if (g_str_has_prefix(element, "N5Eigen4half") ||
	    g_str_has_prefix(element, "N5Eigen8bfloat16"))
		return 2;
	for (u32 i = 0; *element && i < G_N_ELEMENTS(codes); i++)
		if (strchr(codes[i], *element))
			return 1 << i;
	return 0;
}

/* The range of a buffer's data. Empty if the buffer cannot be read, or has been released. */
static inline struct address_range tensorflow_buffer_data(const struct remote *from, u64 buffer,
							  u8 element_bytes)
{
	struct {
		u64 table, references, data, allocator, element_count;
	} fields;

	if (!remote_read(from, buffer, &fields, sizeof(fields)) || !fields.references)
		return (struct address_range){0};
	return (struct address_range){fields.data,
				      fields.data + fields.element_count * element_bytes};
}
