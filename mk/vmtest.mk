KERNELS ?= 5.10 6.1 6.12
# One test of each way in which we depend on the kernel. Emulation is too slow for the whole suite.
VM_TESTS ?= $(addprefix tests/e2e/, \
	test_containers.py::test_three_containers_each_get_their_own_leak \
	test_containers.py::test_all_watches_the_whole_machine \
	test_safety.py::test_a_seccomp_filter_from_before_attach \
	test_lifecycle.py::test_exec_forgets_the_old_blocks_and_sees_the_new \
	test_pages.py::test_pages_keep_their_line_when_mremap_moves_them \
	test_modes.py::test_mappings_are_windowed_and_followed_again_once_calls_calm \
	test_gpu_driver.py::test_each_row_counts_exact_bytes_at_its_line \
	'test_python.py::test_frames_of_each_version[debian]' \
	test_containers.py::test_an_oom_kill_is_forecast_and_then_explained \
	test_old_systems.py::test_what_linux_5_15_gets_unwinds_native_and_python_stacks \
	test_own_memory.py::test_a_job_near_its_limit_survives_us_and_gets_an_answer \
	test_own_memory.py::test_the_probes_go_as_the_job_grows_and_come_back_once_it_shrinks \
	test_interruptions.py::test_stopping_us_takes_every_probe_off_until_we_go_on \
	test_probe_groups.py \
	test_kernel_layer.py \
	test_kernel_settings.py)
# Linux 5.10 loads none of our programs.
VM_TESTS_5.10 ?= $(addprefix tests/e2e/test_no_probes.py::test_, \
	root_on_an_old_kernel_gets_the_same an_ordinary_user_finds_python_on_an_overlay \
	yama_is_named_and_the_verdict_still_comes)
VM_KERNELS := $(addprefix vmtest-,$(KERNELS))

ARM64_KERNELS ?= 6.12-arm64 6.12-arm64-16k
ARM64_TESTS ?= tests/e2e/test_arm64.py $(addprefix tests/e2e/, \
	test_gpu_driver.py::test_each_row_counts_exact_bytes_at_its_line \
	test_lifecycle.py::test_exec_forgets_the_old_blocks_and_sees_the_new \
	test_pages.py::test_pages_keep_their_line_when_mremap_moves_them \
	test_kernel_layer.py::test_unread_sockets_are_one_leak_from_python_into_the_kernel)
ARM64_BUILD := $(BUILD)/aarch64

.PHONY: vmtest $(VM_KERNELS) vmtest-arm64

vmtest: $(VM_KERNELS) ## run the core tests in QEMU guests on Debian's KERNELS (5.10 6.1 6.12)

$(VM_KERNELS): vmtest-%: all doubles
	$(if $(filter-out 5.10,$*),$(Q)scripts/vm-module.sh $* tests/workloads/module/leaky_driver.c $(BUILD)/modules)
	$(Q)VM_SHARE="$(filter-out $(CURDIR)/%,$(abspath $(BUILD)))" scripts/vm-run.sh $* \
		env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 MEMLEAK_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -v \
		$(or $(VM_TESTS_$*),$(VM_TESTS))

# The guest has none of our libraries, so it runs the portable program.
vmtest-arm64: all ## cross-compile, and run the core tests in arm64 guests with pages of 4 and 16 KiB
	$(Q)scripts/setup.sh arm64
	$(Q)$(MAKE) --no-print-directory ARCH=aarch64 BUILD=$(ARM64_BUILD) portable doubles
	$(Q)mkdir -p $(ARM64_BUILD)/guest && ln -sf ../portable/memleak-gpu ../doubles $(ARM64_BUILD)/guest
	$(Q)for kernel in $(ARM64_KERNELS); do \
		scripts/vm-arm64-tests.sh $$kernel $(BUILD)/memleak-gpu $(abspath $(ARM64_BUILD)) $(ARM64_TESTS) || exit; done
