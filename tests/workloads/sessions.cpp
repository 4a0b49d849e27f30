// A C++ server that is already full. Each comment gives what a census should find, in MiB.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

constexpr size_t KIB = 1024, MIB = KIB * KIB;

namespace shop
{

struct Session {
	virtual ~Session() = default;
	std::vector<char> inbox = std::vector<char>(100 * KIB, 'x');
};

struct Index {
	virtual ~Index() = default;
	std::map<size_t, std::string> rows;
};

struct Picture {
	std::vector<char> pixels = std::vector<char>(2 * MIB, 'x');
};

} // namespace shop

static std::vector<std::unique_ptr<shop::Session>> sessions;
static std::vector<std::shared_ptr<shop::Picture>> pictures;
static void *volatile last;

static void *touched(size_t size)
{
	last = malloc(size);
	return memset(last, 'x', size);
}

int main()
{
	auto index = std::make_shared<shop::Index>();
	std::vector<void *> holes;

	std::thread([] {
		for (int i = 0; i < 1024; i++)
			sessions.push_back(std::make_unique<shop::Session>()); // 100
	}).join();
	for (size_t i = 0; i < 65536; i++)
		index->rows[i] = std::string(920, 'x'); // 64
	for (int i = 0; i < 24; i++)
		pictures.push_back(std::make_shared<shop::Picture>()); // 48
	for (int i = 0; i < 800; i++) {
		touched(40 * KIB);                  // 31, with no pointer left to them
		holes.push_back(touched(96 * KIB)); // 75, free
	}
	for (void *hole : holes)
		free(hole);
	printf("ready %d\n", getpid());
	fflush(stdout);
	return getchar() < 0 || index->rows.empty();
}
