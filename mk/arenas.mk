# The heap walk is tested on glibc's real allocator, which a sanitized program does not use.
$(BUILD)/unit/test_glibc_arenas: | $(BUILD)/unit/arena_holes.dynamic $(BUILD)/unit/arena_holes.static

$(BUILD)/unit/arena_holes.%: tests/workloads/arena_holes.c
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) -O2 -s -pthread $(if $(filter static,$*),-static) $< -o $@
