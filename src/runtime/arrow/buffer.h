/* Reads Arrow's buffers. Their data comes from Arrow's own allocator, so heap walks miss it. */
#pragma once

#include "runtime/cxx/classes.h"

/* Whether it is one of Arrow's classes, or the control block of a shared_ptr to one. */
static inline bool arrow_has_class(const struct cxx_class *class)
{
	return strstr(class->name, "N5arrow");
}

/* Whether objects of this class own their data, unlike slices and wrappers. */
static inline bool arrow_is_owning_buffer(const struct cxx_class *class)
{
	return g_str_equal(class->root_name, "N5arrow6BufferE") &&
	       strstr(class->name, "PoolBuffer");
}

/* The range of a buffer's data. Empty if the buffer cannot be read. */
static inline struct address_range arrow_buffer_data(const struct remote *from, u64 buffer)
{
	struct {
		u64 table, flags, data, size_bytes, capacity_bytes;
	} fields;

	if (!remote_read(from, buffer, &fields, sizeof(fields)) ||
	    fields.size_bytes > fields.capacity_bytes)
		return (struct address_range){0};
	return (struct address_range){fields.data, fields.data + fields.capacity_bytes};
}
