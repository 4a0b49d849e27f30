KERNELS ?= 6.1 6.12
VM_TESTS ?= $(addprefix tests/e2e/test_,doctor.py containers.py)

.PHONY: vmtest

vmtest: all ## run the core tests in QEMU guests on Debian's KERNELS (6.1 6.12)
	$(Q)failed=; for kernel in $(KERNELS); do \
		echo "Linux $$kernel"; \
		VM_SHARE="$(filter-out $(CURDIR)/%,$(abspath $(BUILD)))" scripts/vm-run.sh $$kernel \
			env MEMLEAK_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest $(VM_TESTS) \
			|| failed="$$failed $$kernel"; \
	done; [ -z "$$failed" ] || { echo "failed on Linux$$failed" >&2; exit 1; }
