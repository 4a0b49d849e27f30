/*
 * Finds whether a BFC allocator holds device or host memory. TensorFlow and JAX use this one class
 * for both, and an instance's name, such as GPU_0_bfc or gpu_host_bfc, tells which.
 */
#include "collect/gpu_caches.h"

static struct place place_named(const char *name)
{
	s32 ordinal = bfc_ordinal_named(name);

	return ordinal < 0 ? (struct place){.on_host = true} : (struct place){.ordinal = ordinal};
}

static struct place locate(struct gpu_caches *caches, u64 instance)
{
	struct remote target = remote_of_process(caches->devices->pid);
	char name[BFC_NAME_BYTES];

	if (bfc_read_name(&target, instance, name))
		return place_named(name);
	caches->has_unnamed_bfc = true;
	return (struct place){.on_host = true};
}

void gpu_caches_place_bfc(struct gpu_caches *caches, u64 instance, struct block_fact *block)
{
	bool added = false;
	struct placed *known = table_put(&caches->bfc_instances, MAX(instance, 1), &added);

	if (added)
		known->place = locate(caches, instance);
	block->on_device = !known->place.on_host;
	block->device =
		block->on_device ? gpu_devices_use(caches->devices, known->place.ordinal) : UNKNOWN;
}
