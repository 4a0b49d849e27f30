# Each bpf/*.bpf.c becomes a skeleton header that holds its compiled programs.
BPF_CFLAGS := -target bpf -mcpu=v3 -O2 -g -D__TARGET_ARCH_$(if $(filter aarch64,$(ARCH)),arm64,x86) -I. \
	-Wall -Wextra -Werror -Wno-unused-parameter
GENERATED_HEADERS += $(patsubst bpf/%.bpf.c,$(BUILD)/gen/%.skel.h,$(wildcard bpf/*.bpf.c))

.PRECIOUS: $(BUILD)/bpf/%.bpf.o

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c
	$(call say,BPF,$@)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_CFLAGS) -MD -MP -c $< -o $@

# Linking drops the DWARF, which the kernel does not need, and keeps the BTF.
$(BUILD)/gen/%.skel.h: $(BUILD)/bpf/%.bpf.o
	$(call say,SKEL,$@)
	@mkdir -p $(@D)
	$(Q)$(BPFTOOL) gen object $<.linked $<
	$(Q)$(BPFTOOL) gen skeleton $<.linked name $*_bpf > $@
