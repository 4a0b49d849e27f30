# Unit tests run under ASan and UBSan. Each tests/unit/test_*.c and tests/fuzz/fuzz_*.c is a program.
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/fuzz/%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 600

$(eval $(call flavour,checked,$(CLANG),$(SANITIZE) -fsanitize=fuzzer-no-link))

.PHONY: test test-programs fuzz
.PRECIOUS: $(BUILD)/checked/%.o

$(BUILD)/unit/%: $(BUILD)/checked/tests/unit/%.o $(BUILD)/checked/libmemleak.a
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(SANITIZE) $^ $(LIBS) -lcmocka -o $@

$(BUILD)/fuzz/%: $(BUILD)/checked/tests/fuzz/%.o $(BUILD)/checked/libmemleak.a
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(SANITIZE) -fsanitize=fuzzer $^ $(LIBS) -o $@

test-programs: all $(UNIT_TESTS) $(FUZZERS)

test: test-programs ## run the tests (as root); TESTS= passes arguments to pytest
	MEMLEAK_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest $(TESTS)

fuzz: $(FUZZERS) ## run each fuzz target for FUZZ_SECONDS
	$(Q)for fuzzer in $^; do scripts/fuzz.sh $$fuzzer -max_total_time=$(FUZZ_SECONDS) || exit; done
