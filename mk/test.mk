# Unit tests run under ASan and UBSan. Each tests/unit/test_*.c and tests/fuzz/fuzz_*.c is a program.
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/fuzz/%,$(wildcard tests/fuzz/fuzz_*.c))
# These are also linked against only the folders that do no I/O. A sanitizer would need /proc.
PURE_TESTS := $(patsubst %,$(BUILD)/pure/test_%,tracker causes modes diagnosis gpu_diagnosis owners verdict)
PURE_SOURCES := $(filter src/base/% src/model/% src/tracker/% src/diagnose/%,$(SOURCES))
FUZZ_SECONDS ?= 600
# Most tests wait for a job to grow, so several share each core. A test may take 2 GiB.
TEST_WORKERS ?= $(shell awk -v cores=$$(nproc) '/^MemAvailable/ { fit = int($$2 / 2^21); \
	print (fit < 1 ? 1 : fit < 4 * cores ? fit : 4 * cores) }' /proc/meminfo)
PYTEST = MEMLEAK_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -n $(TEST_WORKERS) --dist loadgroup

$(eval $(call flavour,checked,$(CLANG),$(SANITIZE) -fsanitize=fuzzer-no-link))

.PHONY: test test-all test-programs fuzz
.PRECIOUS: $(BUILD)/checked/%.o

$(BUILD)/unit/%: $(BUILD)/checked/tests/unit/%.o $(BUILD)/checked/libmemleak.a
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(SANITIZE) $^ $(LIBS) -lcmocka -o $@

$(PURE_TESTS): $(BUILD)/pure/%: $(BUILD)/obj/tests/unit/%.o $(PURE_SOURCES:%.c=$(BUILD)/obj/%.o)
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(CFLAGS) $^ $(shell pkg-config --libs glib-2.0) -lm -pthread -lcmocka -o $@

$(BUILD)/fuzz/%: $(BUILD)/checked/tests/fuzz/%.o $(BUILD)/checked/libmemleak.a
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(SANITIZE) -fsanitize=fuzzer $^ $(LIBS) -o $@

$(BUILD)/torn-census: $(BUILD)/checked/tests/support/torn_census.o $(BUILD)/checked/libmemleak.a
	$(call say,LINK,$@)
	$(Q)$(CLANG) $(SANITIZE) $^ $(LIBS) -o $@

test-programs: all $(UNIT_TESTS) $(PURE_TESTS) $(FUZZERS) $(BUILD)/torn-census

test: test-programs ## run the tests (as root); TESTS= passes arguments to pytest
	$(PYTEST) -m "not extended" $(TESTS)

test-all: test-programs ## the same, with the extended tests too
	$(PYTEST) $(TESTS)

fuzz: $(FUZZERS) ## run each fuzz target for FUZZ_SECONDS
	$(Q)for fuzzer in $^; do scripts/fuzz.sh $$fuzzer -max_total_time=$(FUZZ_SECONDS) || exit; done
