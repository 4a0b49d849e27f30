/* An allocator of its own, for -O and -S, in a program that may be linked without malloc. */
#include <stddef.h>
#include <unistd.h>

static char pool[1 << 20];
static size_t used;

__attribute__((noipa)) void *pool_malloc(size_t size)
{
	used += size;
	return pool + used - size;
}

__attribute__((noipa)) void pool_free(void *block)
{
	*(volatile char *)block = 0;
}

int main(void)
{
	char line[64];

	for (ssize_t ok = write(1, "ready\n", 6); ok > 0 && read(0, line, sizeof(line)) > 0;) {
		pool_free(pool_malloc(50));
		*(volatile char *)pool_malloc(700) = 1; /* LEAKS */
		ok = write(1, "done\n", 5);
	}
	return 0;
}
