/* Puts the gate's verdict into words. */
#include "cli/check.h"

#include "base/log.h"
#include "base/text.h"

enum exit_code check_conclude(struct gate_verdict verdict, bool command_failed)
{
	struct short_text judged = format_duration(verdict.judged_s),
			  grown = format_size(verdict.grown_bytes);
	struct short_text warm_up = format_duration(verdict.warm_up_s);

	if (command_failed || verdict.saw_kill) {
		log_info("check failed: %s",
			 verdict.saw_kill ? "the kernel killed a process for want of memory"
					  : "the command did not succeed");
		return EXIT_COMMAND_FAILED;
	}
	switch (verdict.outcome) {
	case GATE_TOO_SHORT:
		log_info("check cannot judge: the job ran for %s after a warm-up of %s, and a "
			 "verdict needs %s; let it run longer",
			 judged.text, warm_up.text, format_duration(verdict.least_s).text);
		return EXIT_TOO_SHORT;
	case GATE_GREW:
		log_info("check failed: memory kept growing, by about %s in the %s after a warm-up "
			 "of %s",
			 grown.text, judged.text, warm_up.text);
		return EXIT_LEAK;
	case GATE_TOLERATED:
		log_info("check passed: memory grew by about %s in the %s after a warm-up of %s, "
			 "which is under --tolerate",
			 grown.text, judged.text, warm_up.text);
		return EXIT_DONE;
	default:
		log_info(
			"check passed: memory did not keep growing in the %s after a warm-up of %s",
			judged.text, warm_up.text);
		return EXIT_DONE;
	}
}
