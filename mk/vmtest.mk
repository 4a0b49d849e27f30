KERNELS ?= 6.1 6.12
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
	test_containers.py::test_an_oom_kill_is_forecast_and_then_explained)

.PHONY: vmtest

vmtest: all doubles ## run the core tests in QEMU guests on Debian's KERNELS (6.1 6.12)
	$(Q)failed=; for kernel in $(KERNELS); do \
		echo "Linux $$kernel"; \
		VM_SHARE="$(filter-out $(CURDIR)/%,$(abspath $(BUILD)))" scripts/vm-run.sh $$kernel \
			env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 MEMLEAK_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -v $(VM_TESTS) \
			|| failed="$$failed $$kernel"; \
	done; [ -z "$$failed" ] || { echo "failed on Linux$$failed" >&2; exit 1; }
