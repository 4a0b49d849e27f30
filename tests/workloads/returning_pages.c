/*
 * Has memory from before attach. Each line of input says what to do: `leak` or `huge` adds more,
 * `out` swaps all of it out, and anything else writes to all of it for a second.
 */
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define OLD_BYTES (96UL << 20)
#define NEW_BYTES (32UL << 20)

static char *map(size_t bytes, int flags)
{
	char *area = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags,
			  -1, 0);

	madvise(area, bytes, MADV_NOHUGEPAGE);
	return area;
}

__attribute__((noinline)) static void fill(volatile char *area, size_t bytes)
{
	for (size_t at = 0; at < bytes; at += 4096)
		area[at] = 1; /* CULPRIT */
}

__attribute__((noinline)) static void revisit(volatile char *area, size_t bytes)
{
	for (size_t at = 0; area && at < bytes; at += 4096)
		area[at] += 2; /* INNOCENT */
}

int main(void)
{
	char *old = map(OLD_BYTES, 0), *new = NULL, line[16];

	fill(old, OLD_BYTES);
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (printf("ready\n"); fgets(line, sizeof(line), stdin); printf("done\n")) {
		if (!strcmp(line, "leak\n") || !strcmp(line, "huge\n")) {
			new = map(NEW_BYTES, line[0] == 'h' ? MAP_HUGETLB : 0);
			fill(new, NEW_BYTES);
		} else if (!strcmp(line, "out\n")) {
			madvise(old, OLD_BYTES, MADV_PAGEOUT);
			madvise(new, NEW_BYTES, MADV_PAGEOUT);
		} else {
			for (time_t end = time(NULL) + 1; time(NULL) <= end;) {
				revisit(old, OLD_BYTES);
				revisit(new, NEW_BYTES);
			}
		}
	}
	return 0;
}
