/* Finding, naming and measuring cgroups, in made-up trees. */
#include <sys/stat.h>

#include "scratch.h"
#include "target/cgroup_find.h"
#include "target/cgroup_label.h"
#include "target/cgroup_memory.h"
#include "target/cgroups.h"
#include "target/dentry_cache_estimate.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define TWIN "0123456789abcdef0fffffffffffffffffffffffffffffffffffffffffffffff"
#define POD "1b2c3d4e-0000-1111-2222-333344445555"
#define POD_SLICE "kubepods-burstable-pod1b2c3d4e_0000_1111_2222_333344445555.slice"
#define SELF 4242

static void assert_text(const char *got, const char *wanted)
{
	assert_string_equal(got ? got : "(none)", wanted ? wanted : "(none)");
}

static void assert_takes_text(char *got, const char *wanted)
{
	assert_text(got, wanted);
	g_free(got);
}

static GPtrArray *v2_at(const char *folder, const char *mount_root, const char *own)
{
	g_autofree char *mounts = g_strdup_printf("9 1 0:9 %s %s rw shared:4 - cgroup2 none rw\n",
						  mount_root, folder);

	GPtrArray *hierarchies = hierarchies_parse(mounts, own);

	hierarchy_find_namespace_root(hierarchies->pdata[0], own, SELF);
	return hierarchies;
}

static GPtrArray *hybrid_at(const char *folder)
{
	g_autofree char *mounts =
		g_strdup_printf("7 1 0:7 / %s/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
				"8 1 0:8 / %s/memory rw - cgroup cgroup rw,memory\n"
				"9 1 0:9 / %s/unified rw - cgroup2 cgroup2 rw\n",
				folder, folder, folder);

	return hierarchies_parse(mounts, "3:cpu,cpuacct:/\n2:memory:/\n0::/\n");
}

TEST(a_path_names_its_container_job_or_unit)
{
	static const struct {
		const char *path, *runtime, *container, *name;
		s64 uid;
	} cases[] = {
		{"/", NULL, NULL, NULL, UNKNOWN},
		{"/docker/" ID, "docker", ID, NULL, UNKNOWN},
		{"/system.slice/docker-" ID ".scope/init.scope", "docker", ID, NULL, UNKNOWN},
		{"/docker/" TWIN "/docker/" ID, "docker", ID, NULL, UNKNOWN},
		{"/machine.slice/libpod-" ID ".scope/container", "podman", ID, NULL, UNKNOWN},
		{"/libpod-conmon-" ID ".scope", "systemd", NULL, "libpod-conmon-" ID ".scope",
		 UNKNOWN},
		{"/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-" ID ".scope",
		 "podman", ID, NULL, 1000},
		{"/kubepods/burstable/pod" POD "/" ID, "kubernetes", ID, "pod 1b2c3d4e", UNKNOWN},
		{"/kubepods.slice/" POD_SLICE "/crio-" ID ".scope", "kubernetes", ID,
		 "pod 1b2c3d4e", UNKNOWN},
		{"/system.slice/containerd.service/" POD_SLICE ":cri-containerd:" ID, "kubernetes",
		 ID, "pod 1b2c3d4e", UNKNOWN},
		{"/slurm/uid_1234/job_77/step_0/task_0", "slurm", NULL, "job 77", 1234},
		{"/system.slice/slurmstepd.scope/job_8/step_batch/user", "slurm", NULL, "job 8",
		 UNKNOWN},
		{"/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user/task_0", "slurm", NULL,
		 "job sEKNKTV3WPV500", UNKNOWN},
		{"/jobs/sEKNKTV3WPV500", NULL, NULL, NULL, UNKNOWN},
		{"/jobs/job_8", NULL, NULL, NULL, UNKNOWN},
		{"/system.slice/my\\x2dapp.service/worker", "systemd", NULL, "my-app.service",
		 UNKNOWN},
		{"/lxc.payload.web/system.slice/cron.service", "lxc", "web", "web", UNKNOWN},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct cgroup_label label;

		cgroup_label_parse(cases[i].path, &label);
		assert_text(label.runtime, cases[i].runtime);
		assert_text(label.container, cases[i].container);
		assert_text(label.name, cases[i].name);
		assert_int_equal(label.uid, cases[i].uid);
		cgroup_label_clear(&label);
	}
}

TEST(the_files_of_each_runtime_give_a_name)
{
	static const struct {
		const char *path, *file, *text, *runtime, *name;
	} cases[] = {
		{"/docker/" ID, "data/containers/" ID "/config.v2.json", "{\"Name\":\"/trainer\"}",
		 "docker", "trainer"},
		{"/default/" ID,
		 "run/containerd/io.containerd.runtime.v2.task/default/" ID "/config.json",
		 "{\"annotations\":{\"nerdctl/name\":\"web\"}}", "containerd", "web"},
		{"/kubepods/pod" POD "/" ID,
		 "run/containerd/io.containerd.runtime.v2.task/k8s.io/" ID "/config.json",
		 "{\"annotations\":{\"io.kubernetes.cri.sandbox-namespace\":\"ml\","
		 "\"io.kubernetes.cri.sandbox-name\":\"bert-0\","
		 "\"io.kubernetes.cri.container-name\":\"main\"}}",
		 "kubernetes", "ml/bert-0/main"},
		{"/" POD_SLICE "/crio-" ID ".scope",
		 "run/containers/storage/overlay-containers/" ID "/userdata/config.json",
		 "{\"annotations\":{\"io.kubernetes.pod.namespace\":\"ml\","
		 "\"io.kubernetes.pod.name\":\"gpt\"}}",
		 "kubernetes", "ml/gpt"},
		{"/" POD_SLICE "/crio-" ID ".scope", "var/log/pods/ml_eval_" POD "/log", "",
		 "kubernetes", "ml/eval"},
		{"/user.slice/user-1000.slice/libpod-" ID ".scope",
		 "home/user/.local/share/containers/storage/overlay-containers/containers.json",
		 "[1,{\"id\":\"" TWIN "\",\"names\":[\"other\"]},{\"id\":\"" ID
		 "\",\"names\":[\"lab\"]}]",
		 "podman", "lab"},
		{"/jobs/box/inner", "run/runc/box/state.json",
		 "{\"cgroup_paths\":{\"\":\"/sys/fs/cgroup/jobs/box\"}}", "runc", "box"},
		{"/docker/" ID, "data/containers/" ID "/config.v2.json", "{\"Name\":[", "docker",
		 NULL},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		auto_scratch char *root = scratch_open();
		struct cgroup_label label;

		scratch_write(root, "etc/docker/daemon.json", "{\"data-root\":\"/data\"}");
		scratch_write(root, "etc/passwd", "user:x:1000:1000::/home/user:/bin/sh\n");
		scratch_write(root, cases[i].file, cases[i].text);
		cgroup_label_parse(cases[i].path, &label);
		assert_int_equal(cgroup_label_look_up(root, cases[i].path, &label),
				 !!cases[i].name);
		assert_text(label.runtime, cases[i].runtime);
		assert_text(label.name, cases[i].name);
		assert_takes_text(cgroup_label_user(root, 1000), "user");
		assert_takes_text(cgroup_label_user(root, 1001), "1001");
		cgroup_label_clear(&label);
	}
}

TEST(a_fifo_in_place_of_a_runtime_file_is_not_opened)
{
	auto_scratch char *root = scratch_open();
	g_autofree char *file =
		g_strconcat(root, "/var/lib/docker/containers/" ID "/config.v2.json", NULL);
	struct cgroup_label label;

	scratch_write(root, "var/lib/docker/containers/" ID "/hosts", "");
	assert_int_equal(mkfifo(file, 0600), 0);
	cgroup_label_parse("/docker/" ID, &label);
	assert_false(cgroup_label_look_up(root, "/docker/" ID, &label));
	cgroup_label_clear(&label);
}

TEST(memory_is_accounted_by_v1_on_a_hybrid_machine)
{
	g_autoptr(GPtrArray) hierarchies = hybrid_at("/my\\040cgroups");
	const struct hierarchy *memory = hierarchies->pdata[0];

	assert_takes_text(hierarchy_parse_path(memory, "0::/a\n2:memory:/b:c\n"), "/b:c");
	assert_takes_text(hierarchy_folder(memory, "/b"), "/my cgroups/memory/b");
	assert_takes_text(hierarchy_path_of_folder(memory, "/my cgroups/memory"), "/");
	assert_takes_text(hierarchy_path_of_folder(memory, "/my cgroups/memory2"), NULL);
}

TEST(a_container_that_mounts_only_its_own_cgroup_sees_nothing_else)
{
	g_autoptr(GPtrArray) bound = v2_at("/cg", "/docker/a", "0::/docker/a\n");
	g_autoptr(GPtrArray) namespaced = v2_at("/cg", "/", "0::/\n");

	assert_takes_text(hierarchy_folder(bound->pdata[0], "/docker/a/b"), "/cg/b");
	assert_takes_text(hierarchy_folder(bound->pdata[0], "/docker/ab"), NULL);
	assert_takes_text(hierarchy_folder(namespaced->pdata[0], "/../b"), NULL);
}

TEST(paths_are_the_hosts_when_its_cgroups_are_mounted_into_a_namespace)
{
	auto_scratch char *root = scratch_open();

	scratch_write(root, "system.slice/other/sub/cgroup.procs", "1\n");
	scratch_write(root, "system.slice/ours/sub/cgroup.procs", "7\n4242\n");
	g_autoptr(GPtrArray) hierarchies = v2_at(root, "/../..", "0::/sub\n");
	g_autofree char *folder = g_strconcat(root, "/system.slice/other", NULL);
	const struct hierarchy *v2 = hierarchies->pdata[0];

	assert_takes_text(hierarchy_parse_path(v2, "0::/\n"), "/system.slice/ours");
	assert_takes_text(hierarchy_parse_path(v2, "0::/../other\n"), "/system.slice/other");
	assert_takes_text(hierarchy_folder(v2, "/system.slice/other"), folder);
}

static struct cgroup read_memory(const GPtrArray *hierarchies, const char *path)
{
	g_autoptr(GHashTable) round = cgroup_memory_open();
	struct cgroup cgroup = {.path = path};

	cgroup_memory_read(hierarchies->pdata[0], round, &cgroup);
	return cgroup;
}

TEST(headroom_is_the_least_under_any_ancestor)
{
	auto_scratch char *root = scratch_open();
	g_autoptr(GPtrArray) hierarchies = v2_at(root, "/", "0::/\n");

	scratch_write(root, "a/memory.max", "1000\n");
	scratch_write(root, "a/memory.current", "990\n");
	scratch_write(root, "a/memory.stat", "inactive_file 40\n");
	scratch_write(root, "a/b/memory.max", "max\n");
	scratch_write(root, "a/b/c/memory.max", "600\n");
	scratch_write(root, "a/b/c/memory.current", "300\n");
	scratch_write(root, "a/b/c/memory.stat",
		      "file 99\nshmem 69\ninactive_file 20\nactive_file 10\nslab_reclaimable 5\n");
	struct cgroup cgroup = read_memory(hierarchies, "/a/b/c");

	assert_int_equal(cgroup.usage_bytes, 300);
	assert_int_equal(cgroup.unreclaimable_bytes, 265);
	assert_int_equal(cgroup.limit_bytes, 600);
	assert_int_equal(cgroup.headroom_bytes, 50);
	cgroup = read_memory(hierarchies, "/gone");
	assert_int_equal(cgroup.usage_bytes, UNKNOWN);
	assert_int_equal(cgroup.limit_bytes, UNKNOWN);
	assert_int_equal(cgroup.headroom_bytes, UNKNOWN);
}

TEST(v1_tells_of_a_limit_above_the_mount)
{
	auto_scratch char *root = scratch_open();
	g_autoptr(GPtrArray) hierarchies = hybrid_at(root);

	scratch_write(root, "memory/a/memory.limit_in_bytes", "9223372036854771712\n");
	scratch_write(root, "memory/a/memory.usage_in_bytes", "500\n");
	assert_int_equal(read_memory(hierarchies, "/a").limit_bytes, UNKNOWN);
	scratch_write(root, "memory/a/memory.stat",
		      "inactive_file 1\nhierarchical_memory_limit 800\ntotal_inactive_file 100\n");
	assert_int_equal(read_memory(hierarchies, "/a").limit_bytes, 800);
	assert_int_equal(read_memory(hierarchies, "/a").headroom_bytes, 400);
}

TEST(a_cgroup_is_found_however_it_is_spelled)
{
	auto_scratch char *root = scratch_open();
	g_autoptr(GPtrArray) hierarchies = hybrid_at(root);
	g_autofree char *folder = g_strconcat(root, "/unified/jobs", NULL);
	const char *names[] = {folder, "/jobs", "jobs/", "0::/jobs", "/sys/fs/cgroup/jobs"};
	struct found_cgroup found;

	scratch_write(root, "memory/jobs/cgroup.procs", "");
	scratch_write(root, "unified/jobs/a/cgroup.procs", "12\n");
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		assert_int_equal(cgroup_find(hierarchies, names[i], &found), 0);
		assert_string_equal(found.path, "/jobs");
		assert_string_equal(found.folder, folder);
		found_cgroup_clear(&found);
	}
	int saved = stderr_capture(root);
	int error = cgroup_find(hierarchies, "/jobs/../..", &found);

	assert_stderr_has(root, saved, "no such cgroup: /jobs/../..");
	assert_int_equal(error, -ENOENT);
}

TEST(a_container_is_found_by_a_prefix_or_a_name)
{
	auto_scratch char *root = scratch_open();
	g_autoptr(GPtrArray) hierarchies = hybrid_at(root);
	const char *names[] = {"0123456789abcdef01", ("docker://" ID), "trainer"};
	struct found_cgroup found;

	scratch_write(root, "memory/docker/" ID "/inner/cgroup.procs", "");
	scratch_write(root, "memory/docker/" TWIN "/cgroup.procs", "");
	scratch_write(root, "var/lib/docker/containers/" ID "/config.v2.json",
		      "{\"Name\":\"/trainer\"}");
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		assert_int_equal(cgroup_find_container(hierarchies, root, names[i], &found), 0);
		assert_string_equal(found.path, "/docker/" ID);
		found_cgroup_clear(&found);
	}
	int saved = stderr_capture(root);
	int error = cgroup_find_container(hierarchies, root, "0123", &found);

	assert_stderr_has(root, saved, "0123456789abcdef01 (trainer)");
	assert_int_equal(error, -EINVAL);
	saved = stderr_capture(root);
	error = cgroup_find_container(hierarchies, root, "ff", &found);
	assert_stderr_has(root, saved, "no such container: ff");
	assert_int_equal(error, -ENOENT);
}

TEST(processes_share_the_description_of_their_cgroup)
{
	struct cgroups *cgroups = cgroups_open();
	g_autoptr(Snapshot) snapshot = snapshot_new();
	struct process process = {.pid = getpid(), .cgroup = "/docker/" ID "/inner"};

	g_array_append_val(snapshot->processes, process);
	g_array_append_val(snapshot->processes, process);
	cgroups_describe(cgroups, snapshot);
	cgroups_close(cgroups);
	assert_int_equal(snapshot->cgroups->len, 1);
	array_for_each(struct process, described, snapshot->processes) {
		assert_string_equal(described->container, ID);
		assert_string_equal(described->user,
				    snapshot_cgroup(snapshot, process.cgroup)->user);
	}
	assert_true(snapshot->machine.total_bytes > snapshot->machine.available_bytes);
}

TEST(the_cgroup_of_a_dead_process_keeps_its_names)
{
	struct cgroups *cgroups = cgroups_open();
	g_autoptr(Snapshot) before = snapshot_new();
	g_autoptr(Snapshot) after = snapshot_new();
	struct process process = {.pid = getpid(), .cgroup = "/docker/" ID};
	struct finding kill = {.kind = FINDING_OOM_KILL, .cgroup = process.cgroup};

	g_array_append_val(before->processes, process);
	g_array_append_vals(after->incidents, &(struct incident){.finding = kill}, 1);
	cgroups_describe(cgroups, before);
	cgroups_describe(cgroups, after);
	cgroups_close(cgroups);
	assert_string_equal(snapshot_cgroup(after, kill.cgroup)->container, ID);
	assert_string_equal(snapshot_cgroup(after, kill.cgroup)->user,
			    snapshot_process(before, process.pid)->user);
}

/* Each reading, the cgroup gains 1 MiB. In every tenth, somebody else drops 100 MiB of caches. */
static s64 estimate_after_100_readings(s64 cache_gain_bytes)
{
	struct cache_estimate estimate = {0};
	s64 bytes = 0;

	for (s64 i = 0; i <= 100; i++)
		bytes = cache_estimate_add(&estimate, (5 + i) * MIB,
					   4 * GIB + i * cache_gain_bytes - i / 10 * 100 * MIB);
	return bytes;
}

TEST(on_v1_caches_that_others_drop_do_not_change_what_a_cgroups_kernel_memory_is)
{
	assert_int_equal(estimate_after_100_readings(MIB), 100 * MIB);
	assert_int_equal(estimate_after_100_readings(0), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_path_names_its_container_job_or_unit),
		cmocka_unit_test(the_files_of_each_runtime_give_a_name),
		cmocka_unit_test(a_fifo_in_place_of_a_runtime_file_is_not_opened),
		cmocka_unit_test(memory_is_accounted_by_v1_on_a_hybrid_machine),
		cmocka_unit_test(a_container_that_mounts_only_its_own_cgroup_sees_nothing_else),
		cmocka_unit_test(paths_are_the_hosts_when_its_cgroups_are_mounted_into_a_namespace),
		cmocka_unit_test(headroom_is_the_least_under_any_ancestor),
		cmocka_unit_test(
			on_v1_caches_that_others_drop_do_not_change_what_a_cgroups_kernel_memory_is),
		cmocka_unit_test(v1_tells_of_a_limit_above_the_mount),
		cmocka_unit_test(a_cgroup_is_found_however_it_is_spelled),
		cmocka_unit_test(a_container_is_found_by_a_prefix_or_a_name),
		cmocka_unit_test(processes_share_the_description_of_their_cgroup),
		cmocka_unit_test(the_cgroup_of_a_dead_process_keeps_its_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
