// Every form of new and delete, and exceptions that pass through them. See malloc_family.c.
#include <cstdint>
#include <new>

#include "steps.h"

static const int ROUNDS = 50;
static const std::align_val_t WIDE{256};
static volatile size_t too_much = SIZE_MAX / 4;

namespace shop
{
template <typename T> struct Cart {
	__attribute__((always_inline)) static void fill(size_t count)
	{
		keep(new T[count]); // KEEPS 160
	}
};

__attribute__((noinline)) void order(int count)
{
	Cart<long>::fill(count); // INLINES
}
} // namespace shop

static void allocate()
{
	keep(operator new(40));                      // KEEPS 40
	keep(operator new(400000));                  // KEEPS 400000
	keep(operator new(50, std::nothrow));        // KEEPS 50
	keep(operator new[](60, std::nothrow));      // KEEPS 60
	keep(operator new(512, WIDE));               // KEEPS 512
	keep(operator new[](768, WIDE));             // KEEPS 768
	keep(operator new(256, WIDE, std::nothrow)); // KEEPS 256
	shop::order(20);
}

static void release()
{
	operator delete(keep(operator new(10)));
	operator delete(keep(operator new(20)), 20);
	operator delete[](keep(operator new[](30)));
	operator delete[](keep(operator new[](300)), 300);
	operator delete(keep(operator new(256, WIDE)), WIDE);
	operator delete(keep(operator new(512, WIDE)), 512, WIDE);
	operator delete(keep(operator new(70, std::nothrow)), std::nothrow);
}

static long step(const char *line)
{
	bool fails = strcmp(line, "fail") == 0;
	long caught = 0;

	for (int i = 0; i < ROUNDS; i++) {
		try {
			keep(fails ? operator new(too_much) : nullptr);
		} catch (const std::bad_alloc &) {
			caught++;
		}
		require(!fails || !keep(operator new(too_much, std::nothrow)));
		allocate();
		release();
	}
	require(caught == (fails ? ROUNDS : 0));
	return ROUNDS;
}

int main()
{
	return serve(step);
}
