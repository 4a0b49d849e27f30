.PHONY: bench bench-programs

$(BUILD)/bench/load: tests/bench/load.c
$(BUILD)/bench/pauses: tests/bench/pauses.c
$(BUILD)/bench/hot_churn: tests/cases/hot_churn.c
$(BUILD)/bench/stack_tree: tests/workloads/stack_tree.c
$(addprefix $(BUILD)/bench/,load pauses hot_churn stack_tree):
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) -O2 -g -pthread $< -o $@

$(BUILD)/bench/empty_probes $(BUILD)/bench/shared_hooks: $(BUILD)/bench/%: \
		$(BUILD)/obj/tests/bench/%.o $(BUILD)/obj/libmemleak.a
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/bench/libc10.so: tests/bench/libc10_double.c
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) -O0 -shared -fPIC $< -o $@

bench-programs: all doubles $(BUILD)/stretch_recording $(addprefix $(BUILD)/bench/,load pauses hot_churn stack_tree empty_probes shared_hooks \
	libc10.so)

bench: bench-programs ## measure (as root); PEER= names bcc's memleak, BENCH= picks parts
	scripts/setup.sh bench
	MEMLEAK_BUILD=$(abspath $(BUILD)) PEER=$(PEER) $(PYTHON) -B tests/bench/bench.py $(BENCH)
