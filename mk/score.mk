# The scoreboard: recordings of real jobs, judged again by today's rules. See docs/scoreboard.md.
.PHONY: score score-record

$(BUILD)/slim-recording: $(BUILD)/obj/tests/support/slim_recording.o $(BUILD)/obj/libmemleak.a
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

score: all ## judge the scoreboard's recordings again, and print the score
	$(Q)$(PYTHON) -B tests/score/score.py $(BUILD)/memleak-gpu

score-record: all $(BUILD)/slim-recording ## make those of its recordings that are missing (as root)
	$(Q)$(PYTHON) -B tests/score/record.py $(BUILD)
