/*
 * Supports old kernels: opens the build without bpf_loop() through the main build's skeleton, and
 * preallocates maps.
 */
#include "probe/old_kernels.h"

#include "base/base.h"
#include "bpf/kernel_memory_abi.h"
#include "memleak.skel.h"
#include "without_loop.skel.h"

#define PREALLOCATED_THREADS 16384
#define PREALLOCATED_PROCESSES 1024

#define ASSERT_SAME_PLACE(section, variable)                                                       \
	G_STATIC_ASSERT(offsetof(struct memleak_bpf__##section, variable) ==                       \
			offsetof(struct without_loop_bpf__##section, variable))

G_STATIC_ASSERT(sizeof(struct memleak_bpf__bss) == sizeof(struct without_loop_bpf__bss));
ASSERT_SAME_PLACE(bss, prices);
ASSERT_SAME_PLACE(bss, command);
ASSERT_SAME_PLACE(bss, owes_stop);
ASSERT_SAME_PLACE(bss, rules);
ASSERT_SAME_PLACE(bss, sightings_left);
ASSERT_SAME_PLACE(rodata, foreign_pids);

struct memleak_bpf *old_kernels_open(void)
{
	struct memleak_bpf *object = calloc(1, sizeof(*object));

	if (object && !memleak_bpf__create_skeleton(object)) {
		object->skeleton->data =
			(void *)without_loop_bpf__elf_bytes(&object->skeleton->data_sz);
		if (!bpf_object__open_skeleton(object->skeleton, NULL))
			return object;
	}
	memleak_bpf__destroy(object);
	return NULL;
}

void old_kernels_preallocate(struct memleak_bpf *object)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, object->obj)
		bpf_map__set_map_flags(map, bpf_map__map_flags(map) & ~BPF_F_NO_PREALLOC);
	bpf_map__set_max_entries(object->maps.threads, PREALLOCATED_THREADS);
	bpf_map__set_max_entries(object->maps.code, PREALLOCATED_PROCESSES);
}
