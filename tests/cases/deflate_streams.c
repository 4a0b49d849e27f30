/* A server compresses each response and never calls deflateEnd(), so the blocks are allocated
 * inside a stripped library, and only partly touched. Build: gcc -O2 -g deflate_streams.c -lz */
#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

enum {
	MAX_RESPONSES = 4000
};

__attribute__((noinline)) static void respond(void)
{
	static unsigned char body[4096], packed[8192];
	z_stream stream = {.next_in = body,
			   .avail_in = sizeof(body),
			   .next_out = packed,
			   .avail_out = sizeof(packed)};

	if (deflateInit(&stream, Z_BEST_SPEED) == Z_OK) /* CULPRIT */
		deflate(&stream, Z_FINISH);
}

int main(void)
{
	printf("ready %d\n", getpid());
	fflush(stdout);
	for (int served = 0;; usleep(25000))
		if (served < MAX_RESPONSES) {
			respond();
			served++;
		}
}
