/* Reads a process's pagemap, and the kernel's counts of who maps each frame. */
#include "target/pagemap.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#define HUGE_PAGE_PAGES (HUGE_PAGE_BYTES / PAGE_BYTES)
#define PAGES_PER_READ 512
/* To find the huge zero page we make the kernel allocate it. With 64 KiB pages it has 512 MiB. */
#define MAX_HUGE_ZERO_BYTES (32 * MIB)
/*
 * Without PAGEMAP_SCAN each page's entry must be read, so a larger mapping is assumed to be sparse
 * and is skipped.
 */
#define MAX_READ_BYTES (256 * GIB)

/* A scan holds the target's mmap lock, so it is kept short. */
#define MAX_PAGES_PER_SCAN 32768
/* Pause between scans, or we would retake the mmap lock before a thread that waits for it. */
#define BETWEEN_SCANS_US 50

/* From Linux 6.7's <linux/fs.h>. */
struct scan_request {
	u64 size, flags, start, end, walk_end, ranges, range_count, max_pages;
	u64 inverted, all_of, any_of, returned;
};

struct scan_range {
	u64 start, end, categories;
};

#define SCAN_IOCTL _IOWR('f', 16, struct scan_request)
#define SCAN_PRESENT_OR_SWAPPED (1 << 3 | 1 << 4)

int pagemap_open(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/pagemap", pid);
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

bool pagemap_read(int fd, u64 address, u64 *entries, u32 pages)
{
	ssize_t size = (ssize_t)(pages * sizeof(entries[0]));
	ssize_t got = pread(fd, entries, size, (off_t)(address / PAGE_BYTES * sizeof(entries[0])));
	u64 first;

	/*
	 * A short read means that the process has gone, or that the address is beyond the end of
	 * the address space, as that of a fault can be. Reading the first entry tells which.
	 */
	if (got < 0 || (got < size && pread(fd, &first, sizeof(first), 0) <= 0))
		return false;
	memset((u8 *)entries + got, 0, size - got);
	return true;
}

static u64 frame_after_reading(int fd, const volatile u8 *page)
{
	u64 entry = *page;

	return pagemap_read(fd, (uintptr_t)page, &entry, 1) ? pagemap_frame(entry) : 0;
}

void frames_open(struct page_frames *frames)
{
	auto_fd int fd = pagemap_open(getpid());
	u8 *area = mmap(NULL, 3 * HUGE_PAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	*frames = (struct page_frames){.counts_fd = open("/proc/kpagecount", O_RDONLY | O_CLOEXEC)};
	if (area == MAP_FAILED)
		return;
	u8 *huge = area + (HUGE_PAGE_BYTES - (uintptr_t)area % HUGE_PAGE_BYTES);

	madvise(area, PAGE_BYTES, MADV_NOHUGEPAGE);
	madvise(huge, HUGE_PAGE_BYTES, MADV_HUGEPAGE);
	frames->zero_frame = frame_after_reading(fd, area);
	/* Once we have used the huge zero page, the kernel keeps it at this frame until we exit. */
	if (HUGE_PAGE_BYTES <= MAX_HUGE_ZERO_BYTES)
		frames->huge_zero_frame = frame_after_reading(fd, huge);
	if (frames->huge_zero_frame == frames->zero_frame)
		frames->huge_zero_frame = 0;
	munmap(area, 3 * HUGE_PAGE_BYTES);
}

void frames_close(struct page_frames *frames)
{
	close_fd(&frames->counts_fd);
}

bool frames_is_memory(const struct page_frames *frames, u64 entry)
{
	u64 frame = pagemap_frame(entry);

	if (!frame)
		return entry & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED) && !(entry & PAGEMAP_GUARD);
	return frame != frames->zero_frame &&
	       !(frames->huge_zero_frame && frame - frames->huge_zero_frame < HUGE_PAGE_PAGES);
}

u32 frames_sharers(const struct page_frames *frames, u64 entry)
{
	u64 frame = pagemap_frame(entry), count = 1;

	if (frame && !(entry & PAGEMAP_EXCLUSIVE) &&
	    pread(frames->counts_fd, &count, sizeof(count), (off_t)(frame * sizeof(count))) < 0)
		return 1;
	return CLAMP(count, 1, UINT16_MAX);
}

static void read_populated(int fd, u64 start, u64 end, range_visitor *visit, void *context)
{
	u64 entries[PAGES_PER_READ];

	for (u64 at = start, next; at < end && end - start <= MAX_READ_BYTES; at = next) {
		u64 any = 0;

		next = MIN(end, (at | (PAGES_PER_READ * PAGE_BYTES - 1)) + 1);
		u32 pages = (next - at) / PAGE_BYTES;

		if (!pagemap_read(fd, at, entries, pages))
			return;
		for (u32 i = 0; i < pages; i++)
			any |= entries[i];
		if (any & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED))
			visit(at, next, context);
	}
}

void pagemap_each_populated(int fd, u64 start, u64 end, range_visitor *visit, void *context)
{
	struct scan_range ranges[256] = {0};

	while (start < end) {
		struct scan_request request = {
			.size = sizeof(request),
			.start = start,
			.end = end,
			.ranges = (uintptr_t)ranges,
			.range_count = G_N_ELEMENTS(ranges),
			.max_pages = MAX_PAGES_PER_SCAN,
			.any_of = SCAN_PRESENT_OR_SWAPPED,
		};
		int count = ioctl(fd, SCAN_IOCTL, &request);

		if (count < 0 || request.walk_end <= start) {
			read_populated(fd, start, end, visit, context);
			return;
		}
		for (int i = 0; i < count; i++)
			visit(ranges[i].start, ranges[i].end, context);
		start = request.walk_end;
		if (start < end)
			g_usleep(BETWEEN_SCANS_US);
	}
}
