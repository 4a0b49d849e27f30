/* Each line of input names one way to get or lose pages, in units of 64 MiB. Answers `done`, or
 * `done unavailable` if this machine does not allow it. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define SIZE (64L << 20)
#define PAGE 4096L
#define HUGE_PAGE (2L << 20)
#define WRITABLE (PROT_READ | PROT_WRITE)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)
#define STEP __attribute__((noinline)) static bool

static char *region;
static const char *file_path;

static char *map_small_pages(long size)
{
	char *start = mmap(NULL, size, WRITABLE, PRIVATE, -1, 0); /* MAPS */

	madvise(start, size, MADV_NOHUGEPAGE);
	return start;
}

static void write_pages(volatile char *start, long size)
{
	for (long at = 0; at < size; at += PAGE)
		start[at] = 1;
}

static void read_pages(const volatile char *start, long size)
{
	for (long at = 0; at < size; at += PAGE)
		(void)start[at];
}

STEP touch(void)
{
	region = map_small_pages(SIZE);
	write_pages(region, SIZE); /* TOUCHES */
	return true;
}

STEP rewrite(void)
{
	write_pages(region, SIZE); /* REWRITES */
	return true;
}

STEP discard(void)
{
	return !madvise(region, SIZE, MADV_DONTNEED);
}

STEP unmap_middle(void)
{
	return !munmap(region + SIZE / 4, SIZE / 2);
}

STEP unmap(void)
{
	return !munmap(region, SIZE);
}

STEP move(void)
{
	char *target = mmap(NULL, 2 * SIZE, PROT_NONE, PRIVATE, -1, 0);

	region = mremap(region, SIZE, 2 * SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, target); /* MOVES */
	return region != MAP_FAILED;
}

STEP huge(void)
{
	struct rusage before, after;
	char *start = mmap(NULL, SIZE + HUGE_PAGE, WRITABLE, PRIVATE, -1, 0);

	start += -(unsigned long)start % HUGE_PAGE;
	madvise(start, SIZE, MADV_HUGEPAGE);
	getrusage(RUSAGE_SELF, &before);
	write_pages(start, SIZE); /* HUGE */
	getrusage(RUSAGE_SELF, &after);
	return after.ru_minflt - before.ru_minflt < SIZE / PAGE / 2;
}

STEP populate(void)
{
	region = mmap(NULL, SIZE, WRITABLE, PRIVATE | MAP_POPULATE, -1, 0); /* POPULATES */
	return region != MAP_FAILED;
}

/* Unlocking each piece keeps its pages, and stays within an ordinary RLIMIT_MEMLOCK. */
STEP lock(void)
{
	region = map_small_pages(SIZE);
	for (long at = 0; at < SIZE; at += HUGE_PAGE) {
		if (mlock(region + at, HUGE_PAGE)) /* LOCKS */
			return false;
		munlock(region + at, HUGE_PAGE);
	}
	return true;
}

static int filled(int fd)
{
	static char ones[HUGE_PAGE / 32];

	memset(ones, 1, sizeof(ones));
	for (long at = 0; at < SIZE; at += sizeof(ones))
		if (pwrite(fd, ones, sizeof(ones), at) < 0)
			exit(1);
	return fd;
}

static int filled_file(void)
{
	int fd = open(file_path, O_RDWR | O_CREAT, 0600);

	unlink(file_path);
	return filled(fd);
}

STEP read_into(void)
{
	int fd = filled_file();

	region = map_small_pages(SIZE);
	return read(fd, region, SIZE) == SIZE; /* READS */
}

STEP map_file(void)
{
	region = mmap(NULL, SIZE, PROT_READ, MAP_SHARED, filled_file(), 0);
	read_pages(region, SIZE); /* FILE */
	return true;
}

STEP map_shared(void)
{
	region = mmap(NULL, SIZE, WRITABLE, MAP_SHARED, filled(memfd_create("traps", 0)), 0);
	read_pages(region, SIZE); /* SHARED */
	return true;
}

STEP read_zeros(void)
{
	region = map_small_pages(SIZE);
	read_pages(region, SIZE); /* ZEROS */
	return true;
}

STEP reserve(void)
{
	region = mmap(NULL, 1L << 42, PROT_NONE, PRIVATE | MAP_NORESERVE, -1, 0);
	if (region == MAP_FAILED || mprotect(region += 1L << 41, SIZE, WRITABLE))
		return false;
	write_pages(region, SIZE); /* RESERVED */
	return true;
}

STEP grow_break(void)
{
	region = sbrk(SIZE);       /* BREAK */
	write_pages(region, SIZE); /* BREAK */
	return true;
}

STEP shrink_break(void)
{
	return sbrk(-SIZE / 2) == region + SIZE;
}

static void *use_stack(void *unused)
{
	char frame[SIZE];

	write_pages(frame, SIZE); /* STACK */
	pause();
	return unused;
}

STEP thread(void)
{
	pthread_attr_t attributes;
	pthread_t id;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, SIZE + HUGE_PAGE / 2);
	return !pthread_create(&id, &attributes, use_stack, NULL); /* THREAD */
}

STEP fork_idle(void)
{
	if (fork() == 0)
		for (;;)
			pause();
	return true;
}

int main(int count, char **arguments)
{
	static const struct {
		const char *name;
		bool (*run)(void);
	} steps[] = {
#define NAMED(step) {#step "\n", step}
		NAMED(touch),      NAMED(rewrite),   NAMED(discard),    NAMED(unmap_middle),
		NAMED(unmap),      NAMED(move),      NAMED(huge),       NAMED(populate),
		NAMED(lock),       NAMED(read_into), NAMED(map_file),   NAMED(map_shared),
		NAMED(read_zeros), NAMED(reserve),   NAMED(grow_break), NAMED(shrink_break),
		NAMED(thread),     NAMED(fork_idle),
	};
	char line[64];

	if (count != 2)
		return 2;
	file_path = arguments[1];
	setlinebuf(stdout);
	printf("ready %d\n", getpid());
	while (fgets(line, sizeof(line), stdin))
		for (size_t i = 0; i < sizeof(steps) / sizeof(steps[0]); i++)
			if (strcmp(line, steps[i].name) == 0)
				puts(steps[i].run() ? "done" : "done unavailable");
	return 0;
}
