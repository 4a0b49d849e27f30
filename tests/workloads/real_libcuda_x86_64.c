/*
 * Calls the real libcuda's cuMemAlloc through cuGetProcAddress. Without a GPU that can only fail,
 * so on "redirect" this process points the export's own dispatch slot at a test double of the
 * implementation. The export itself, which is what gets probed and unwound, stays NVIDIA's.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../doubles/cuda_api.h"

static CUresult implementation_double(CUdeviceptr *out, size_t size)
{
	*out = (uintptr_t)malloc(12345);
	return CUDA_SUCCESS;
}

/* The export is a short stub around `call *slot(%rip)`. */
static void **find_dispatch_slot(const char *stub)
{
	const char *call = memmem(stub, 48, "\xff\x15", 2);
	int32_t distance = 0;

	if (!call)
		return NULL;
	memcpy(&distance, call + 2, sizeof(distance));
	return (void **)(call + 6 + distance);
}

int main(int argc, char **argv)
{
	__typeof__(cuGetProcAddress_v2) *get =
		dlsym(dlopen(argv[1], RTLD_NOW), "cuGetProcAddress_v2");
	__typeof__(cuMemAlloc_v2) *allocate = NULL;
	CUdeviceptr block = 0;
	char command[16];

	if (!get || get("cuMemAlloc", (void **)&allocate, 12000, 0, NULL))
		return 1;
	void **slot = find_dispatch_slot((const char *)allocate);

	setlinebuf(stdout);
	printf("ready %d\n", getpid());
	while (slot && scanf("%15s", command) == 1) {
		if (!strcmp(command, "redirect"))
			*slot = implementation_double;
		CUresult result = allocate(&block, 5ULL << 30); /* CALL */

		printf("done %d\n", result);
	}
	return !slot;
}
