/* Tests each kernel feature, and measures the cost of each kind of probe. */
#include "probe/features.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <link.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/log.h"
#include "features.skel.h"
#include "probe/probe_groups.h"
#include "probe/self_test_targets.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define LOCKDOWN "/sys/kernel/security/lockdown"
#define SYSCALL_URETPROBE 335

/*
 * What our BPF programs cost beyond an empty one, as a fraction of the cost of the trap that runs
 * them.
 */
#define PROGRAM_SHARE 0.2
/*
 * What a tracepoint adds to a page fault and to a system call, as a fraction of a trap's cost.
 * These are too noisy to measure at start-up.
 */
#define FAULT_SHARE 0.3
#define WIDE_HOOK_SHARE 0.3

struct trial {
	struct features_bpf *object;
	struct bpf_program *program;
	struct closer *closer;
	int self_fd;
};

static G_GNUC_PRINTF(2, 0) int print_libbpf(enum libbpf_print_level level, const char *format,
					    va_list args)
{
	if (level != LIBBPF_DEBUG && log_is_verbose())
		log_raw_list(format, args);
	return 0;
}

/*
 * Warns of missing capabilities. Without them our programs load, but other users' processes cannot
 * be read.
 */
static void check_capabilities(void)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

	if (syscall(SYS_capget, &header, sets))
		return;
	if (!(sets[0].effective & 1U << CAP_SYS_PTRACE))
		log_warning("without CAP_SYS_PTRACE, other users' processes get no heap layer and "
			    "no source lines; run it with sudo");
	if (!(sets[0].effective & (1U << CAP_DAC_READ_SEARCH | 1U << CAP_DAC_OVERRIDE)))
		log_warning("without CAP_DAC_READ_SEARCH, other users' processes get no growth "
			    "breakdown and no source lines; run it with sudo");
}

struct obstacle features_obstacle(void)
{
	g_autofree char *lockdown = NULL;

	libbpf_set_print(print_libbpf);
	auto_fd int map_fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, NULL, 0, 0, PAGE_BYTES, NULL);
	int tracing = libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_KPROBE, NULL);

	if (map_fd == -ENOSYS)
		return (struct obstacle){
			-ENOSYS, "this kernel has no BPF; boot one with CONFIG_BPF_SYSCALL=y"};
	if (map_fd == -EPERM || map_fd == -EACCES || tracing <= 0)
		return (struct obstacle){
			-EPERM, geteuid() ? "no privilege to load BPF programs; run it with sudo"
					  : "root is not permitted to load BPF programs here; "
					    "in a container, add --privileged"};
	if (g_file_get_contents(LOCKDOWN, &lockdown, NULL, NULL) &&
	    strstr(lockdown, "[confidentiality]"))
		return (struct obstacle){
			-EPERM, "kernel lockdown forbids tracing; boot with lockdown=integrity"};
	if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, BPF_FUNC_task_pt_regs, NULL) <= 0)
		return (struct obstacle){-ENOSYS, "this kernel is too old: it lacks "
						  "bpf_task_pt_regs; use Linux 5.15 or later"};
	if (access(KERNEL_BTF, R_OK))
		return (struct obstacle){
			-ENOENT, "the kernel has no BTF at " KERNEL_BTF "; boot one with "
				 "CONFIG_DEBUG_INFO_BTF=y, or mount /sys in this container"};
	return (struct obstacle){0};
}

/* Loads one program of the self-test's BPF object, in place of the one that was loaded. */
static bool load_trial(struct trial *trial, const char *name, int attach_type)
{
	struct bpf_program *program;

	features_bpf__destroy(trial->object);
	trial->object = features_bpf__open();
	if (!trial->object)
		return false;
	trial->program = bpf_object__find_program_by_name(trial->object->obj, name);
	bpf_object__for_each_program(program, trial->object->obj)
		bpf_program__set_autoload(program, program == trial->program);
	if (attach_type)
		bpf_program__set_expected_attach_type(trial->program, attach_type);
	return features_bpf__load(trial->object) == 0;
}

static int find_offset(struct dl_phdr_info *info, size_t size G_GNUC_UNUSED, void *data)
{
	u64 *address = data;

	for (int i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
		u64 within = *address - info->dlpi_addr - segment->p_vaddr;

		if (segment->p_type == PT_LOAD && within < segment->p_filesz) {
			*address = segment->p_offset + within;
			return 1;
		}
	}
	return 0;
}

static u64 offset_of(void (*function)(void))
{
	u64 offset = (uintptr_t)function;

	dl_iterate_phdr(find_offset, &offset);
	return offset;
}

static int probe_own(const struct trial *trial, void (*function)(void), pid_t pid, bool at_return)
{
	u64 offset = offset_of(function);
	struct link_request request = {
		trial->program, trial->self_fd, pid, at_return, 1, &offset, NULL};

	return link_open(&request);
}

static void *call_trial(void *unused G_GNUC_UNUSED)
{
	trial_emulated();
	return NULL;
}

/*
 * Attaches a test probe. If a call from another thread hits it exactly once, returns its link and
 * leaves it attached. The first kernels with multi-links applied a process's probe to only one
 * thread.
 */
static int try_uprobe(struct trial *trial, const char *name, int attach_type)
{
	int fd = load_trial(trial, name, attach_type)
			 ? probe_own(trial, trial_emulated, getpid(), false)
			 : -1;

	if (fd < 0)
		return -1;
	g_thread_join(g_thread_new("trial", call_trial, NULL));
	if (trial->object->bss->hits == 1)
		return fd;
	close(fd);
	return -1;
}

static int compare_u32(const void *a, const void *b)
{
	return COMPARE(*(const u32 *)a, *(const u32 *)b);
}

/* Returns the time of one call, as the median of short runs, so that interruptions do not count. */
static u32 time_calls_ns(void (*function)(void))
{
	enum {
		RUNS = 15,
		CALLS = 32
	};
	u32 runs_ns[RUNS];

	for (int run = 0; run < RUNS; run++) {
		u64 start_ns = monotonic_ns();

		for (int call = 0; call < CALLS; call++)
			function();
		runs_ns[run] = (monotonic_ns() - start_ns) / CALLS;
	}
	qsort(runs_ns, RUNS, sizeof(runs_ns[0]), compare_u32);
	return runs_ns[RUNS / 2];
}

/* The caller must have attached an entry probe to trial_emulated(). */
static void measure_prices(struct trial *trial, struct prices *prices)
{
	u32 emulated_ns = time_calls_ns(trial_emulated);
	int stepped_fd = probe_own(trial, trial_stepped, getpid(), false);
	u32 stepped_ns = time_calls_ns(trial_stepped);
	int return_fd = probe_own(trial, trial_emulated, getpid(), true);
	u32 both_ns = time_calls_ns(trial_emulated);
	u32 program_ns = emulated_ns * PROGRAM_SHARE;

	*prices = (struct prices){
		.emulated_ns = emulated_ns + program_ns,
		.stepped_ns = MAX(stepped_ns, emulated_ns) + program_ns,
		.return_ns = MAX(both_ns, emulated_ns) - emulated_ns + program_ns,
		.fault_ns = emulated_ns * FAULT_SHARE,
		.syscall_ns = 2 * program_ns, /* it always sends an event */
		.wide_hook_ns = emulated_ns * WIDE_HOOK_SHARE,
	};
	closer_add(trial->closer, stepped_fd, NULL);
	closer_add(trial->closer, return_fd, NULL);
}

static void exit_unsafe(int signal_number G_GNUC_UNUSED)
{
	_exit(1);
}

static G_GNUC_NORETURN void run_under_seccomp(int go_fd)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYSCALL_URETPROBE, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = {G_N_ELEMENTS(rules), rules};
	char byte;

	signal(SIGSYS, exit_unsafe);
	signal(SIGILL, exit_unsafe);
	if (read(go_fd, &byte, 1) < 0)
		_exit(1);
	/*
	 * Errors are ignored: a kernel without seccomp filters cannot kill a process because of
	 * one.
	 */
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
	trial_emulated();
	_exit(0);
}

/*
 * From Linux 6.11 a return probe makes a system call, which some kernels pass through seccomp
 * filters.
 */
static bool survives_seccomp(struct trial *trial)
{
	int go[2], status = 1;

	if (pipe2(go, O_CLOEXEC))
		return false;
	pid_t child = fork();

	if (child == 0) {
		close(go[1]);
		run_under_seccomp(go[0]);
	}
	int link_fd = child > 0 ? probe_own(trial, trial_emulated, child, true) : -1;

	close(go[0]);
	close(go[1]);
	while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
		;
	closer_add(trial->closer, link_fd, NULL);
	return link_fd >= 0 && status == 0;
}

/*
 * Tests probe groups (many uprobes in one trace event). Returns NULL unless a probe is hit and the
 * BPF program can tell which one it was.
 */
static struct probe_groups *try_groups(struct trial *trial)
{
	struct probe_groups *groups = probe_groups_open(trial->closer);
	u64 offset = offset_of(trial_emulated), cookie = 1;
	int fd = -1;

	if (groups && load_trial(trial, "count_grouped", 0)) {
		struct link_request request = {trial->program, trial->self_fd, getpid(), false, 1,
					       &offset,        &cookie};

		fd = probe_groups_join(groups, &request, bpf_map__fd(trial->object->maps.sites));
	}
	trial_emulated();
	closer_add(trial->closer, fd, NULL);
	return fd >= 0 && trial->object->bss->hits == 1 ? groups : NULL;
}

/* Tests set this variable to run the code paths for Linux 5.15 on a newer kernel. */
static bool acts_as_5_15(void)
{
	return g_getenv("MEMLEAK_GPU_AS_5_15");
}

static void probe_uprobes(struct trial *trial, struct features *out)
{
	int fd = acts_as_5_15() ? -1 : try_uprobe(trial, "count_multi", ATTACH_UPROBE_MULTI);

	out->multi_links = fd >= 0;
	if (fd < 0)
		fd = try_uprobe(trial, "count_single", 0);
	out->uprobes = fd >= 0;
	if (!out->uprobes)
		return;
	measure_prices(trial, &out->prices);
	out->safe_return_probes = survives_seccomp(trial);
	closer_add(trial->closer, fd, NULL);

	fd = out->multi_links ? try_uprobe(trial, "count_session", ATTACH_UPROBE_SESSION) : -1;
	out->sessions = fd >= 0;
	closer_add(trial->closer, fd, NULL);
	out->groups = out->multi_links ? NULL : try_groups(trial);
}

static bool try_tracing(struct trial *trial, const char *name)
{
	int fd = load_trial(trial, name, 0) ? link_open_tracing(trial->program) : -1;

	closer_add(trial->closer, fd, NULL);
	return fd >= 0;
}

/*
 * Looks for BPF's own allocator (Linux 6.1) in BTF. Trying a hash map without preallocation would
 * not tell, because older kernels only log a warning.
 */
static bool has_bpf_allocator(void)
{
	struct btf *types = btf__load_vmlinux_btf();
	bool found = types && btf__find_by_name_kind(types, "bpf_mem_alloc", BTF_KIND_STRUCT) > 0;

	btf__free(types);
	return found;
}

static void probe_age(struct features *out)
{
	if (acts_as_5_15())
		return;
	out->loops = libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, BPF_FUNC_loop, NULL) > 0;
	out->growing_maps = out->multi_links || has_bpf_allocator();
}

void features_probe(struct closer *closer, struct features *out)
{
	check_capabilities();
	auto_fd int self_fd = open("/proc/self/exe", O_PATH | O_CLOEXEC);
	struct trial trial = {.closer = closer, .self_fd = self_fd};

	*out = (struct features){
		.prices = {.fault_ns = 200, .syscall_ns = 200, .wide_hook_ns = 100}};
	probe_uprobes(&trial, out);
	probe_age(out);
	out->fault_tracepoints = try_tracing(&trial, "count_fault");
	out->function_tracing = try_tracing(&trial, "count_fexit");
	features_bpf__destroy(trial.object);
	log_debug("multi-links %d, probe groups %d, sessions %d, safe return probes %d, function "
		  "tracing %d, loops "
		  "%d, growing maps %d; a trap "
		  "costs %u ns, %u if stepped, and a return %u",
		  out->multi_links, out->groups != NULL, out->sessions, out->safe_return_probes,
		  out->function_tracing, out->loops, out->growing_maps, out->prices.emulated_ns,
		  out->prices.stepped_ns, out->prices.return_ns);
}
