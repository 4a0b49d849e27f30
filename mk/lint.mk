# `make lint FILES="a.c b.py"` checks just those files.
FILES ?= $(shell find .ci examples bpf vmlinux src scripts tests packaging -type f 2>/dev/null)
LINT_C := $(filter %.c %.h %.cpp %.cu,$(FILES))
LINT_PYTHON := $(filter %.py,$(FILES))
LINT_TYPED := $(filter scripts/% examples/% tests/bench/% $(filter-out %/test_score.py,$(wildcard tests/score/*.py)),$(LINT_PYTHON))
LINT_SHELL := $(filter %.sh %.bash .ci/run,$(FILES))
# A kernel module compiles only inside a kernel's own build.
TIDY := $(addprefix tidy/,$(filter-out tests/workloads/module/%,$(filter %.c %.cpp,$(FILES))))

# How many steps the static analyzer follows in each function. Nearly all of the lint's time goes there.
ANALYZER_STEPS ?= 225000
ANALYZER_FLAGS = -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_STEPS)

TIDY_FLAGS = $(PROJECT_CFLAGS)
tidy/bpf/%: TIDY_FLAGS = $(BPF_CFLAGS)
# Programs that the tests watch leak and misbehave on purpose, and build on their own.
TIDY_TARGETS := tidy/tests/cases/% tidy/tests/workloads/% tidy/tests/doubles/% tidy/tests/bench/%
$(TIDY_TARGETS): TIDY_FLAGS = -I. $(if $(filter %.cpp,$@),-std=c++17 -fsized-deallocation)

tidy/tests/bench/empty_probes.c tidy/tests/bench/shared_hooks.c: TIDY_FLAGS = $(PROJECT_CFLAGS)

.PHONY: lint format $(TIDY)

$(TIDY): tidy/%: | $$(GENERATED_HEADERS)
	$(call say,TIDY,$*)
	$(Q)out=$$(clang-tidy --quiet $* -- $(TIDY_FLAGS) $(ANALYZER_FLAGS) 2>&1) || \
		{ echo "$$out"; exit 1; }

lint: $(TIDY) ## check format, lint and types
	$(if $(LINT_C),$(Q)clang-format --dry-run -Werror $(LINT_C))
	$(if $(LINT_SHELL),$(Q)shellcheck -x $(LINT_SHELL))
	$(if $(LINT_PYTHON),$(Q)$(PYTHON) -m flake8 $(LINT_PYTHON))
	$(if $(LINT_TYPED),$(Q)$(PYTHON) -m mypy --cache-dir $(BUILD)/mypy $(LINT_TYPED))

format: ## rewrite C files in the project's format
	$(if $(LINT_C),$(Q)clang-format -i $(LINT_C))
