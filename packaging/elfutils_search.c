/*
 * For the portable program. Debian 13's libdw.a and libelf.a call six functions of elfutils that
 * are in neither archive. They are glibc's tsearch family, on a structure whose first member is
 * the root of the tree. Each is weak, so an archive that has its own keeps it.
 */
#include <search.h>
#include <stddef.h>

typedef int compare_fn(const void *, const void *);
typedef void release_fn(void *);

#define WEAK(declaration)                                                                          \
	declaration;                                                                               \
	__attribute__((weak)) declaration

WEAK(void eu_search_tree_init(void **root))
{
	*root = NULL;
}

WEAK(void *eu_tsearch(const void *key, void **root, compare_fn *compare))
{
	return tsearch(key, root, compare);
}

WEAK(void *eu_tfind(const void *key, void **root, compare_fn *compare))
{
	return tfind(key, root, compare);
}

WEAK(void *eu_tdelete(const void *key, void **root, compare_fn *compare))
{
	return tdelete(key, root, compare);
}

WEAK(void eu_tdestroy(void **root, release_fn *release))
{
	tdestroy(*root, release);
	*root = NULL;
}

WEAK(void eu_search_tree_fini(void **root, release_fn *release))
{
	eu_tdestroy(root, release);
}
