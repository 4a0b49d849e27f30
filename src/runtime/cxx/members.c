/* Searches the words of a C++ object for a pointer to an object of some class. */
#include "runtime/cxx/members.h"

bool cxx_class_ends_in(const struct cxx_reader *reader, u64 address, const char *suffix)
{
	return g_str_has_suffix(reader->class_at(reader->context, address).name ?: "", suffix);
}

bool cxx_class_contains(const struct cxx_reader *reader, u64 address, const char *part)
{
	return strstr(reader->class_at(reader->context, address).name ?: "", part);
}

u32 cxx_find_member(const struct cxx_reader *reader, const struct cxx_object *object, u32 at,
		    const char *suffix)
{
	while (at < object->count && !cxx_class_ends_in(reader, object->words[at], suffix))
		at++;
	return MIN(at, object->count);
}

u64 cxx_member(const struct cxx_object *object, u32 at)
{
	return at < object->count ? object->words[at] : 0;
}

u64 cxx_word_at(const struct cxx_reader *reader, u64 address)
{
	u64 word;

	return address >= SMALL_PAGE_BYTES &&
			       remote_read(reader->memory, address, &word, sizeof(word))
		       ? word
		       : 0;
}
