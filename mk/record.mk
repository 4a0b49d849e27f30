# Measures the size of a long recording; see docs/recordings.md.
$(BUILD)/stretch_recording: $(BUILD)/obj/tests/support/stretch_recording.o $(BUILD)/obj/libmemleak.a
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@
