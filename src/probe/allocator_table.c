/* Lists the functions of each heap allocator, and what their arguments mean. */
#include "probe/allocator_table.h"

#define THROWS HOOK_RETURN_SITES

/* If several of these names have the same address, the first entry is used. */
const struct hook_row heap_hooks[] = {
	{"free", SHAPE_FREE, 0, 0},
	{"malloc", SHAPE_ALLOC, 0, HOOK_LEAF},
	{"calloc", SHAPE_CALLOC, 0, 0},
	{"realloc", SHAPE_REALLOC, 1, 0},
	{"reallocarray", SHAPE_REALLOCARRAY, 0, 0},
	{"posix_memalign", SHAPE_POSIX_MEMALIGN, 2, 0},
	{"aligned_alloc", SHAPE_ALLOC, 1, 0},
	{"memalign", SHAPE_ALLOC, 1, 0},
	{"valloc", SHAPE_ALLOC, 0, 0},
	{"pvalloc", SHAPE_ALLOC, 0, 0},
	{"cfree", SHAPE_FREE, 0, 0},
	{"free_sized", SHAPE_FREE, 0, 0},
	{"free_aligned_sized", SHAPE_FREE, 0, 0},
	/* jemalloc's own interface. A block from malloc() may be freed through it. */
	{"mallocx", SHAPE_ALLOC, 0, 0},
	{"rallocx", SHAPE_REALLOC, 1, 0},
	{"dallocx", SHAPE_FREE, 0, 0},
	{"sdallocx", SHAPE_FREE, 0, 0},
	{"tc_free_sized", SHAPE_FREE, 0, 0},
	{0},
};

/*
 * C++ operators new and delete. They are hooked only in an allocator that defines its own, since
 * those of the C++ runtime call malloc() and free(). An exception can pass through the frame of any
 * form of new, even a nothrow one.
 */
const struct hook_row operator_hooks[] = {
	{"_ZdlPv", SHAPE_FREE, 0, 0},
	{"_ZdaPv", SHAPE_FREE, 0, 0},
	{"_ZdlPvm", SHAPE_FREE, 0, 0},
	{"_ZdaPvm", SHAPE_FREE, 0, 0},
	{"_ZdlPvRKSt9nothrow_t", SHAPE_FREE, 0, 0},
	{"_ZdaPvRKSt9nothrow_t", SHAPE_FREE, 0, 0},
	{"_ZdlPvSt11align_val_t", SHAPE_FREE, 0, 0},
	{"_ZdaPvSt11align_val_t", SHAPE_FREE, 0, 0},
	{"_ZdlPvmSt11align_val_t", SHAPE_FREE, 0, 0},
	{"_ZdaPvmSt11align_val_t", SHAPE_FREE, 0, 0},
	{"_ZdlPvSt11align_val_tRKSt9nothrow_t", SHAPE_FREE, 0, 0},
	{"_ZdaPvSt11align_val_tRKSt9nothrow_t", SHAPE_FREE, 0, 0},
	{"_Znwm", SHAPE_ALLOC, 0, THROWS},
	{"_Znam", SHAPE_ALLOC, 0, THROWS},
	{"_ZnwmRKSt9nothrow_t", SHAPE_ALLOC, 0, THROWS},
	{"_ZnamRKSt9nothrow_t", SHAPE_ALLOC, 0, THROWS},
	{"_ZnwmSt11align_val_t", SHAPE_ALLOC, 0, THROWS},
	{"_ZnamSt11align_val_t", SHAPE_ALLOC, 0, THROWS},
	{"_ZnwmSt11align_val_tRKSt9nothrow_t", SHAPE_ALLOC, 0, THROWS},
	{"_ZnamSt11align_val_tRKSt9nothrow_t", SHAPE_ALLOC, 0, THROWS},
	{0},
};

/* Other allocators define glibc's symbols too, so glibc is tested after them. */
const struct heap_allocator heap_allocators[] = {
	{"jemalloc", "mallctl"},           {"tcmalloc", "tc_malloc"},  {"mimalloc", "mi_malloc"},
	{"glibc", "gnu_get_libc_version"}, {"glibc", "_int_malloc"},   {"musl", "__dls2b"},
	{"musl", "__libc_malloc_impl"},    {"musl", "_dl_debug_addr"}, {0},
};
