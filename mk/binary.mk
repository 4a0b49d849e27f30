# The ELF fuzzer starts from small libraries, which between them have everything that we parse.
ELF_SEEDS := $(addprefix $(BUILD)/fuzz/fuzz_elf.corpus/seed-,gnu sysv)
ELF_SEED_FLAGS_gnu := -gdwarf-5
ELF_SEED_FLAGS_sysv := -gdwarf-4 -fno-plt -Wl,--no-eh-frame-hdr

$(BUILD)/fuzz/fuzz_elf: | $(ELF_SEEDS)

$(ELF_SEEDS): $(BUILD)/fuzz/fuzz_elf.corpus/seed-%: tests/workloads/symbols.cpp
	$(call say,CXX,$@)
	@mkdir -p $(@D)
	$(Q)$(CXX) -O2 -fPIC -shared -nostdlib $(ELF_SEED_FLAGS_$*) $< -o $@ \
		-Wl,--hash-style=$*,--build-id,-z,noseparate-code,-z,norelro
