/*
 * Finds a C++ object's members by the classes that they point to, since their offsets vary by
 * release. Padding and unused members keep stale pointers, often to other live objects of the
 * wanted class. So a member is also identified by a neighbour that is always initialised.
 */
#pragma once

#include "runtime/cxx/objects.h"

struct known_class {
	const char *name; /* demangled; NULL if the object has no vtable */
	u8 element_bytes; /* for a TensorFlow buffer; else 0 */
};

struct cxx_reader {
	const struct remote *memory;
	struct known_class (*class_at)(void *context, u64 address);
	void *context;
};

/* These two test the name of the class of the object at `address`. */
bool cxx_class_ends_in(const struct cxx_reader *reader, u64 address, const char *suffix);
bool cxx_class_contains(const struct cxx_reader *reader, u64 address, const char *part);
/*
 * The index of the first word, from `at` on, that points to an object whose class's name ends in
 * `suffix`; or `object->count`.
 */
u32 cxx_find_member(const struct cxx_reader *reader, const struct cxx_object *object, u32 at,
		    const char *suffix);
/* These two return 0 for a word that is beyond the object, or cannot be read. */
u64 cxx_member(const struct cxx_object *object, u32 at);
u64 cxx_word_at(const struct cxx_reader *reader, u64 address);
