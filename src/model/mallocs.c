/* The table of allocators that can replace glibc's malloc. */
#include "model/mallocs.h"

#define CALLS(symbol, in_c, in_python)                                                             \
	symbol, symbol "(" in_c ")", "import ctypes; ctypes.CDLL(None)." symbol "(" in_python ")"

const struct malloc_facts mallocs[MALLOC_COUNT] = {
	/* Arena 4096 stands for all arenas. */
	[MALLOC_JEMALLOC] = {"jemalloc",
			     CALLS("mallctl", "\"arena.4096.purge\", NULL, NULL, NULL, 0",
				   "b'arena.4096.purge', None, None, None, None"),
			     "MALLOC_CONF=background_thread:true,dirty_decay_ms:1000"},
	/* TCMALLOC_RELEASE_RATE would act only while the job goes on freeing. */
	[MALLOC_TCMALLOC] = {"tcmalloc", CALLS("MallocExtension_ReleaseFreeMemory", "", ""),
			     "TCMALLOC_AGGRESSIVE_DECOMMIT=true"},
	/* Before 2.1.2 the option has the second name. */
	[MALLOC_MIMALLOC] = {"mimalloc", CALLS("mi_collect", "true", "True"),
			     "MIMALLOC_PURGE_DELAY=0 MIMALLOC_DECOMMIT_DELAY=0"},
};

const struct malloc_facts *malloc_named(const char *name)
{
	for (size_t i = 0; i < MALLOC_COUNT; i++)
		if (!g_strcmp0(mallocs[i].name, name))
			return &mallocs[i];
	return NULL;
}
