// That many small blocks of malloc's, in a list of C++ objects and an array of plain ones.
#include <cstdio>
#include <cstdlib>
#include <unistd.h>

namespace shop
{
struct Order {
	virtual ~Order() = default;
	Order *next = nullptr;
	long fields[7] = {};
};
} // namespace shop

shop::Order *orders;
void **notes;

int main(int count, char **words)
{
	long half = count == 2 ? strtol(words[1], nullptr, 10) / 2 : 1;

	notes = static_cast<void **>(calloc(half, sizeof(void *)));
	for (long i = 0; i < half; i++) {
		auto *order = new shop::Order;

		order->next = orders;
		orders = order;
		notes[i] = calloc(1, 24 + 16 * (i % 3));
	}
	// Each chunk has a header of 8 bytes, and is a multiple of 16.
	printf("ready %d\nsizes {\"shop::Order\": %ld, \"blocks of under 128 B\": %ld}\n", getpid(),
	       half * 80, half * 48);
	fflush(stdout);
	pause();
}
