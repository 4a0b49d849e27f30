/*
 * The `doctor` command's checks of the machine: privileges, kernel features, and whether our BPF
 * programs load.
 */
#include <linux/capability.h>
#include <sys/utsname.h>

#include "cli/doctor.h"
#include "probe/bpf_object.h"
#include "probe/links.h"
#include "target/cgroup_mounts.h"
#include "target/read_text_file.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"
/* The kernel gives its initial namespaces fixed inode numbers. */
#define HOST_PID_NAMESPACE "pid:[4026531836]"
#define HOST_USER_NAMESPACE "user:[4026531837]"
#define CAPABILITY(number) (1ULL << (number))

static bool is_in_namespace(const char *link, const char *name)
{
	g_autofree char *own = g_file_read_link(link, NULL);

	return !own || !strcmp(own, name);
}

static void check_privileges(struct checkup *checkup)
{
	static const struct {
		u64 any_of;
		const char *name, *purpose;
		enum health without;
	} needs[] = {
		{CAPABILITY(CAP_BPF) | CAPABILITY(CAP_SYS_ADMIN), "CAP_BPF", "load BPF programs",
		 HEALTH_BROKEN},
		{CAPABILITY(CAP_PERFMON) | CAPABILITY(CAP_SYS_ADMIN), "CAP_PERFMON",
		 "attach probes", HEALTH_BROKEN},
		{CAPABILITY(CAP_SYS_PTRACE), "CAP_SYS_PTRACE", "read other users' processes",
		 HEALTH_LIMITED},
		{CAPABILITY(CAP_CHECKPOINT_RESTORE) | CAPABILITY(CAP_SYS_ADMIN), "CAP_SYS_ADMIN",
		 "open deleted binaries", HEALTH_LIMITED},
		{CAPABILITY(CAP_DAC_READ_SEARCH) | CAPABILITY(CAP_DAC_OVERRIDE),
		 "CAP_DAC_READ_SEARCH", "read other users' binaries", HEALTH_LIMITED},
	};
	g_autofree char *status = textfile_read("/proc/self/status", NULL);
	const char *field = textfile_field(status, "CapEff:");
	u64 held = field ? g_ascii_strtoull(field, NULL, 16) : 0;
	bool complete = true;

	if (!held || !is_in_namespace("/proc/self/ns/user", HOST_USER_NAMESPACE)) {
		checkup_line(checkup, HEALTH_BROKEN, "privileges", "%s, so BPF is refused",
			     held ? "root only in a user namespace" : "none");
		checkup_fix(held ? "run as the host's root, not in a rootless container"
				 : "run with sudo");
		return;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(needs); i++) {
		if (held & needs[i].any_of)
			continue;
		complete = false;
		checkup_line(checkup, needs[i].without, "privileges", "cannot %s",
			     needs[i].purpose);
		checkup_fix("run with sudo, or grant %s", needs[i].name);
	}
	if (complete)
		checkup_line(checkup, HEALTH_OK, "privileges", "all that are needed");
}

static void check_btf(struct checkup *checkup)
{
	if (!access(BTF_PATH, R_OK)) {
		checkup_line(checkup, HEALTH_OK, "BTF", BTF_PATH);
		return;
	}
	checkup_line(checkup, HEALTH_BROKEN, "BTF", BTF_PATH " is missing");
	checkup_fix("boot a kernel built with CONFIG_DEBUG_INFO_BTF=y; in a container, mount /sys");
}

static void check_lockdown(struct checkup *checkup)
{
	g_autofree char *modes = textfile_read("/sys/kernel/security/lockdown", NULL);

	if (!modes) {
		checkup_line(checkup, HEALTH_ABSENT, "lockdown", "not reported by this kernel");
	} else if (strstr(modes, "[confidentiality]")) {
		checkup_line(checkup, HEALTH_BROKEN, "lockdown",
			     "confidentiality mode forbids BPF to read the kernel's memory");
		checkup_fix("boot with lockdown=integrity");
	} else {
		checkup_line(checkup, HEALTH_OK, "lockdown",
			     strstr(modes, "[none]") ? "off"
						     : "integrity mode, which allows tracing");
	}
}

static void check_cgroups(struct checkup *checkup)
{
	g_autoptr(GPtrArray) hierarchies = hierarchies_read();
	const struct hierarchy *memory = hierarchies->len ? hierarchies->pdata[0] : NULL;

	if (!memory || !memory->mounts->len) {
		checkup_line(checkup, HEALTH_LIMITED, "cgroups",
			     "not mounted: no --cgroup, --container or memory limits");
		checkup_fix("mount them at /sys/fs/cgroup (in a container, the host's)");
		return;
	}
	const char *point = g_array_index(memory->mounts, struct cgroup_mount, 0).point;
	g_autofree char *list = g_build_filename(point, "cgroup.controllers", NULL);
	g_autofree char *available = textfile_read(list, NULL);
	const char *version = hierarchy_is_v2(memory) ? "v2" : "v1";

	if (strstr(available ? available : memory->controllers, "memory")) {
		checkup_line(checkup, HEALTH_OK, "cgroups", "%s memory controller at %s", version,
			     point);
		return;
	}
	checkup_line(checkup, HEALTH_LIMITED, "cgroups",
		     "%s without a memory controller: no usage, limits or forecasts by cgroup",
		     version);
	checkup_fix("boot with cgroup_enable=memory");
}

static void check_pid_namespace(struct checkup *checkup)
{
	if (is_in_namespace("/proc/self/ns/pid", HOST_PID_NAMESPACE)) {
		checkup_line(checkup, HEALTH_OK, "pid namespace", "the host's");
		return;
	}
	checkup_line(checkup, HEALTH_LIMITED, "pid namespace",
		     "a container's: only the processes in it can be watched");
	checkup_fix("to watch others, run with --pid=host (Kubernetes: hostPID: true)");
}

static void check_uprobes(struct checkup *checkup, const struct features *features)
{
	if (!features->uprobes) {
		checkup_line(checkup, HEALTH_LIMITED, "uprobes",
			     "cannot be attached: no heap, gpu, pinned or tensor layer");
		checkup_fix("grant CAP_SYS_ADMIN, and boot a kernel with CONFIG_UPROBE_EVENTS=y");
		return;
	}
	checkup_line(checkup, HEALTH_OK, "uprobes",
		     "a trap costs %u ns, or %u ns if single-stepped", features->prices.emulated_ns,
		     features->prices.stepped_ns);
	if (features->multi_links) {
		checkup_line(checkup, HEALTH_OK, "attach mode",
			     features->sessions ? "multi-links with sessions" : "multi-links");
	} else if (features->groups) {
		checkup_line(checkup, HEALTH_OK, "attach mode", "groups of probes in tracefs");
	} else {
		checkup_line(checkup, HEALTH_LIMITED, "attach mode",
			     "one perf event for each probe: slower to attach and detach");
		checkup_fix("mount tracefs at /sys/kernel/tracing, or use Linux 6.10 or later");
	}
	checkup->avoid_return_probes = !features->safe_return_probes;
	if (features->safe_return_probes) {
		checkup_line(checkup, HEALTH_OK, "return probes", "safe under seccomp");
	} else {
		checkup_line(checkup, HEALTH_LIMITED, "return probes",
			     "a seccomp filter could kill the process, so slower probes are used");
		checkup_fix("update the kernel");
	}
}

static void check_tracepoints(struct checkup *checkup, const struct features *features)
{
	if (features->fault_tracepoints) {
		checkup_line(checkup, HEALTH_OK, "page faults", "traceable");
	} else {
		checkup_line(checkup, HEALTH_LIMITED, "page faults",
			     "not traceable: no pages layer, and no breakdown of growth");
		checkup_fix(
			"boot a kernel with CONFIG_TRACEPOINTS=y; arm64 needs Linux 6.4 or later");
	}
	if (features->function_tracing) {
		checkup_line(checkup, HEALTH_OK, "system calls", "hooked one by one");
	} else {
		checkup_line(checkup, HEALTH_LIMITED, "system calls",
			     "one hook for all, which slows every process's calls a little");
		checkup_fix("boot a kernel with CONFIG_FUNCTION_TRACER=y");
	}
}

/*
 * Loads the real BPF programs. Depending on the compiler that built them, the verifier may reject
 * them even though it accepts the small programs that test for kernel features.
 */
static void check_programs(struct checkup *checkup, const struct features *features,
			   struct closer *closer)
{
	struct kernel_options everything = {
		.uprobes = features->uprobes,
		.pages = features->fault_tracepoints,
		.mappings = true,
		.follow_children = true,
		.report_candidates = true,
		.max_size_bytes = UINT64_MAX,
		.max_blocks = 1,
		.ring_bytes = MIB,
	};
	struct kernel *kernel = NULL;
	g_autofree char *problem = NULL;
	int error = kernel_open(&everything, features, closer, &kernel, &problem);

	kernel_close(kernel);
	if (!error) {
		checkup_line(checkup, HEALTH_OK, "our programs",
			     features->loops
				     ? "the kernel loads them"
				     : "the kernel loads the versions that do not need bpf_loop");
		return;
	}
	if (error == -ENOBUFS) {
		checkup_line(checkup, HEALTH_ABSENT, "our programs", "not tried, since %s",
			     problem);
		checkup_fix("run memleak-gpu outside the job's cgroup, or with more memory free");
		return;
	}
	checkup_line(checkup, HEALTH_BROKEN, "our programs", "the kernel refuses them: %s",
		     g_strerror(-error));
	checkup_fix("see why with --verbose; a build with another version of clang may load");
}

static void check_features(struct checkup *checkup)
{
	struct closer *closer = closer_open();
	struct features features;
	int error = features_obstacle().error;

	if (!error) {
		features_probe(closer, &features);
		check_programs(checkup, &features, closer);
		check_uprobes(checkup, &features);
		check_tracepoints(checkup, &features);
	} else if (error == -ENOSYS) {
		checkup_line(checkup, HEALTH_BROKEN, "BPF", "missing or too old");
		checkup_fix("boot Linux 5.15 or later, with CONFIG_BPF_SYSCALL=y");
	} else {
		checkup_line(checkup, HEALTH_BROKEN, "BPF", "refused: %s", g_strerror(-error));
		checkup_fix("allow the bpf system call in this container's seccomp or LSM profile");
	}
	closer_close(closer);
}

void doctor_check_machine(struct checkup *checkup)
{
	struct utsname system;

	uname(&system);
	checkup_line(checkup, HEALTH_OK, "kernel", "Linux %s, %s", system.release, system.machine);
	check_privileges(checkup);
	check_btf(checkup);
	check_lockdown(checkup);
	if (!checkup->counts[HEALTH_BROKEN])
		check_features(checkup);
	if (checkup->counts[HEALTH_BROKEN])
		checkup_line(checkup, HEALTH_ABSENT, "without BPF",
			     "verdicts, holders and the census still work, but not stacks");
	check_cgroups(checkup);
	check_pid_namespace(checkup);
}
