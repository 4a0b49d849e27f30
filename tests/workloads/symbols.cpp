// Never run: the symboliser's tests build it in many ways, and ask about its call to malloc.
extern "C" void *malloc(unsigned long size);

void *volatile kept;

namespace shop
{
namespace
{
struct Shelf {
	__attribute__((always_inline)) static void stock(unsigned long size)
	{
		kept = malloc(size); // innermost
	}
};
} // namespace

template <typename T> struct Cart {
	__attribute__((always_inline)) void add(T count)
	{
		Shelf::stock(count * sizeof(T)); // middle
	}
};

__attribute__((noinline)) void order(int count)
{
	Cart<long>().add(count); // outermost
}
} // namespace shop

extern "C" void reorder(int count)
{
	shop::order(count + 1);
}

int main(int argc, char **)
{
	reorder(argc);
}
