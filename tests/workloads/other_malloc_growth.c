/* Grows in whichever malloc is preloaded, in the way that the first line of its input names. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_BLOCKS 1024
#define BLOCK_BYTES (1 << 20)
#define STEP_US 250000

static void *blocks[MAX_BLOCKS];

static void *touched_block(void)
{
	volatile char *block = malloc(BLOCK_BYTES);

	for (int i = 0; i < BLOCK_BYTES; i += 4096)
		block[i] = 1;
	return (void *)block;
}

static void use_and_free(int count, int pause_us)
{
	for (int i = 0; i < count; i++) {
		blocks[i] = touched_block();
		if (pause_us)
			usleep(pause_us);
	}
	for (int i = 0; i < count; i++)
		free(blocks[i]);
}

int main(void)
{
	char way[16] = "";

	puts("ready");
	fflush(stdout);
	if (!fgets(way, sizeof(way), stdin))
		return 1;
	if (!strcmp(way, "once\n"))
		use_and_free(160, 5000);
	for (int count = 1; count <= MAX_BLOCKS; count++, usleep(STEP_US)) {
		if (!strcmp(way, "batches\n"))
			use_and_free(count, 0);
		if (!strcmp(way, "lose\n"))
			touched_block();
	}
	pause();
}
