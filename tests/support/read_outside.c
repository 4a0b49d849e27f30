/*
 * Prints all that memleak-gpu reads of a PyTorch process from outside, as a line of JSON each
 * second. It loads no BPF program, so scripts/gpu-check.sh can check those readers where BPF is
 * refused.
 */
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "binary/elf_file.h"
#include "model/frameworks.h"
#include "output/json.h"
#include "runtime/allocator_poller.h"
#include "target/gpu_monitor.h"
#include "target/nvml.h"
#include "target/nvml_subprocess.h"
#include "target/proc.h"

struct watched {
	u32 ordinal;
	struct allocator_reader *allocator_reader;
};

static u64 find_symbol(pid_t pid)
{
	struct proc_maps maps;
	u64 found = 0;

	if (proc_read_maps(pid, &maps))
		return 0;
	array_for_each(const struct proc_mapping, mapping, maps.mappings) {
		if (!mapping->executable ||
		    !strstr(mapping->path, frameworks[FRAMEWORK_PYTORCH].gpu_library))
			continue;
		int fd = proc_open_mapping(pid, mapping);
		struct elf_file *elf;

		if (fd < 0 || elf_file_open(fd, &elf))
			continue;
		found = torch_symbol_address(elf, mapping->start, mapping->offset) ?: found;
		elf_file_close(elf);
	}
	proc_maps_clear(&maps);
	return found;
}

static void put_segments(GString *out, const struct cache_listing *listing)
{
	json_open(out, "segments", '[');
	if (listing) {
		array_for_each(const struct gpu_segment, segment, listing->segments) {
			json_open(out, NULL, '[');
			json_integer(out, NULL, (s64)segment->address);
			json_integer(out, NULL, segment->size_bytes);
			json_integer(out, NULL, segment->allocated_bytes);
			json_integer(out, NULL, segment->active_bytes);
			json_integer(out, NULL, segment->block_count);
			json_literal(out, NULL, segment->expandable ? "true" : "false");
			g_string_append_c(out, ']');
		}
	}
	g_string_append_c(out, ']');
}

static void put_cache(GString *out, const struct watched *watched)
{
	struct allocator_reading reading = allocator_reader_read(watched->allocator_reader);

	json_open(out, NULL, '{');
	json_integer(out, "ordinal", watched->ordinal);
	json_integer(out, "allocated_bytes", reading.counters.allocated_bytes);
	json_integer(out, "reserved_bytes", reading.counters.reserved_bytes);
	json_integer(out, "floor_bytes", reading.step_timing.floor_bytes);
	json_integer(out, "rise_bytes_per_s", (s64)reading.step_timing.rise_bytes_per_s);
	json_integer(out, "piling_block_bytes", reading.pile.block_bytes);
	put_segments(out, reading.exact_listing);
	g_string_append_c(out, '}');
}

static void put_nvml(GString *out, const struct gpu_survey *survey)
{
	json_text(out, "nvml_problem", survey->problem[0] ? survey->problem : NULL);
	json_open(out, "nvml_uses", '[');
	array_for_each(const struct gpu_use, use, survey->uses) {
		json_open(out, NULL, '{');
		json_integer(out, "pid", use->pid);
		json_integer(out, "bytes", use->bytes);
		g_string_append_c(out, '}');
	}
	g_string_append_c(out, ']');
}

int main(int count, char **words)
{
	guint64 number;

	if (gpu_helper_is_called(words))
		return gpu_helper_serve(NVML_LIBRARY);
	if (count != 2 || !g_ascii_string_to_unsigned(words[1], 10, 1, G_MAXINT, &number, NULL)) {
		fputs("usage: read-outside PID\n", stderr);
		return 2;
	}
	pid_t pid = (pid_t)number;
	struct remote memory = remote_open(pid);
	g_autoptr(GArray) devices = torch_find_devices(&memory, find_symbol(pid));

	if (!devices->len) {
		fprintf(stderr, "read-outside: %s\n",
			memory.fd < 0 ? "that process's memory cannot be opened"
				      : "found no CUDA allocator of PyTorch that is in use");
		return 1;
	}
	struct allocator_poller *allocator_poller = allocator_poller_open();
	struct gpu_monitor *monitor = gpu_monitor_open(GPU_PATIENCE_ONCE_NS);
	GArray *readers = array_new(struct watched);

	array_for_each(const struct torch_device, device, devices) {
		struct watched watched = {.ordinal = device->ordinal};

		/* A reading in mid-change is dropped, so the first may take another try. */
		while (!(watched.allocator_reader =
				 allocator_reader_open_torch(allocator_poller, pid, device)))
			sleep(1);
		g_array_append_val(readers, watched);
	}
	for (u64 start_ns = monotonic_ns();; sleep(1)) {
		g_autoptr(GString) out = g_string_new("{");

		g_string_append_printf(out, "\"elapsed_s\":%.3f",
				       (double)(monotonic_ns() - start_ns) / NS_PER_S);
		json_open(out, "caches", '[');
		array_for_each(const struct watched, watched, readers)
			put_cache(out, watched);
		g_string_append_c(out, ']');
		put_nvml(out, gpu_monitor_read(monitor, true));
		printf("%s}\n", out->str);
		fflush(stdout);
	}
}
