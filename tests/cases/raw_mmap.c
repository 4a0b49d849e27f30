/* A transport layer maps buffers through syscall(2), bypassing malloc and libc's mmap(),
 * and "releases" them onto a queue that nobody drains. Build: gcc -O2 -g raw_mmap.c */
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	BUFFER = 256 << 10,
	LIMIT = 1 << 30
};
void *release_queue;

__attribute__((noinline)) static void *get_buffer(void)
{
	long protection = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_ANONYMOUS;
	long p = syscall(SYS_mmap, 0L, (long)BUFFER, protection, flags, -1L, 0L); /* CULPRIT */

	return p == -1 ? NULL : (void *)p;
}

__attribute__((noinline)) static void transfer(void)
{
	void **buffer = get_buffer();
	if (!buffer)
		return;
	memset(buffer, 1, BUFFER); /* FAULTS */
	*buffer = release_queue;
	release_queue = buffer;
}

int main(void)
{
	printf("ready %d\n", getpid());
	fflush(stdout);
	for (long held = 0;; usleep(20000))
		if (held < LIMIT) {
			transfer();
			held += BUFFER;
		}
}
