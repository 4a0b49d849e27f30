/* Prints the verdict of the `check` command, and chooses its exit status. */
#include "cli/check.h"

#include "base/log.h"
#include "base/text.h"

static bool passes_limit(const char *what, s64 bytes, const char *option, u64 limit_bytes)
{
	if (!limit_bytes || bytes <= (s64)MIN(limit_bytes, INT64_MAX))
		return false;
	log_info("check failed: %s peaked at %s, which is over the %s of %s", what,
		 format_size(bytes).text, format_size((s64)limit_bytes).text, option);
	return true;
}

enum exit_code check_conclude(struct gate_verdict verdict, const struct options *options,
			      bool command_failed)
{
	struct short_text judged = format_duration(verdict.judged_s),
			  grown = format_size(verdict.grown_bytes);
	struct short_text warm_up = format_duration(verdict.warm_up_s);

	if (command_failed || verdict.saw_kill) {
		log_info("check failed: %s",
			 verdict.saw_kill ? "the kernel killed a process because memory ran out"
					  : "the command did not succeed");
		return EXIT_COMMAND_FAILED;
	}
	if (passes_limit("host memory", verdict.host_peak_bytes, "--max-peak",
			 options->max_peak_bytes) ||
	    passes_limit("the tensors on a GPU", verdict.gpu_peak_bytes, "--max-gpu-peak",
			 options->max_gpu_peak_bytes))
		return EXIT_PEAK;
	if (options->max_gpu_peak_bytes && verdict.gpu_peak_bytes == UNKNOWN &&
	    verdict.outcome != GATE_GREW) {
		log_info("check cannot judge: --max-gpu-peak was given, but no framework's tensors "
			 "were seen on any GPU");
		return EXIT_TOO_SHORT;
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
