/* On each line of input, three functions keep known amounts; but see "free" and "crumbs". */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static void *volatile kept[1000000], *volatile bulk[100];
static int kept_count, bulk_count;

static KEEP void keep_bulk(void)
{
	bulk[bulk_count++] = malloc(4 << 20); /* BULK */
}

static KEEP void keep_crumbs(void)
{
	for (int i = 0; i < 100; i++)
		kept[kept_count++] = malloc(10); /* CRUMBS */
}

static KEEP void keep_pair(void)
{
	kept[kept_count++] = malloc(3000); /* FIRST */
	kept[kept_count++] = malloc(2000); /* SECOND */
}

static KEEP void another_way(void)
{
	keep_pair();
	kept[kept_count++] = NULL;
}

int main(void)
{
	char line[16];

	setvbuf(stdin, NULL, _IONBF, 0);
	setvbuf(stdout, NULL, _IONBF, 0);
	printf("ready %d\n", getpid());
	while (fgets(line, sizeof(line), stdin)) {
		if (strcmp(line, "free\n") == 0) {
			while (bulk_count)
				free(bulk[--bulk_count]);
		} else if (strcmp(line, "crumbs\n") == 0) {
			keep_crumbs();
		} else {
			keep_bulk();
			keep_crumbs();
			keep_pair();
			another_way();
		}
		puts("done");
	}
	return 0;
}
