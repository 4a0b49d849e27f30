/*
 * Every threshold that a verdict depends on, with its reason, except those in model/rise_test.c. A
 * name that ends in _PARTS is a divisor: 4 means a quarter, written 1/N below. One that ends in
 * _TIMES is a factor. A *window* is a recent period of a history, a *floor* is a minimum over time,
 * and a *climb* is a window in which the floor rose steadily.
 */
#pragma once

#include "base/base.h"

/* ---- When a rising minimum becomes a verdict of growth (trend_verdict.c) ---- */

/*
 * The shortest period of history that is tested for growth. In a shorter one, one slow step of a
 * training job looks like a leak.
 */
#define SHORTEST_WINDOW_S 10.0
/* The earliest time at which a clear leak is found: SHORTEST_WINDOW_S, plus time to confirm it. */
#define FIRST_VERDICT_S 12.0
/*
 * A history is tested this often, and a period must pass twice in a row. That is at least one more
 * snapshot.
 */
#define CONFIRMATION_S 0.9
/*
 * When usage swings widely, its minima can rise by chance, so a period of history must then keep
 * passing the test for growth for 1/N of its length.
 */
#define NOISY_CONFIRMATION_PARTS 10
/*
 * New growth continues the previous growth if the pause between them is under this many times the
 * length of the new growth.
 */
#define RESUME_TIMES 8
/*
 * After memory grew and was freed, new growth counts if it exceeds the earlier top by 1/N of the
 * earlier gain.
 */
#define CYCLE_EXCESS_PARTS 4
/*
 * After memory grew and was freed, new growth also counts if it lasts this many times as long as
 * that cycle. Otherwise it is a buffer that fills and empties.
 */
#define CYCLE_PERIOD_TIMES 2
/* A cycle that was too quick for a verdict is taken to have lasted this long. */
#define QUICK_CYCLE_S 20.0
/* A shorter period of history gives the rate instead of a longer one if it is this much faster. */
#define OVERTAKE_TIMES 1.5

/* ---- What gets a history, and the smallest rise that counts (allocation_groups.c, totals.c) ----
 */

/* Only this many of the largest lines and stacks have a history, which bounds our memory. */
#define MAX_TRENDS 2048
/*
 * A line with fewer bytes never gets a history. This minimum (the bar) doubles while too many lines
 * pass it.
 */
#define LOWEST_BAR_BYTES (32 * KIB)
/*
 * The minimum size for a history halves again only after this long, so that it does not oscillate.
 */
#define BAR_REST_S 30.0
/*
 * To get a history, a stack needs this many times the minimum size for a line, since there are many
 * more stacks.
 */
#define STACK_BAR_TIMES 8
/*
 * A stack or line that holds no memory keeps its history this long, so that a cycle is recognised
 * when the memory returns.
 */
#define ABSENCE_S 600.0
/* The smallest rise that counts for estimated sizes, and in processes of ordinary size. */
#define LEAST_RISE_BYTES (1.0 * MIB)
/* An estimate is evidence only if it is this many standard errors. */
#define LEAST_RISE_ERRORS 2.0
/* With exact sizes in a small process, growth of 1/N of its RSS counts, down to this minimum. */
#define SMALL_RISE_PARTS 128.0
#define SMALLEST_RISE_BYTES (LEAST_RISE_BYTES / 8)
/* Totals need a larger rise, since no stack confirms them. */
#define LEAST_TOTAL_RISE_BYTES (4 * LEAST_RISE_BYTES)
/* Growth rates look this far back, unless a leak gives a better figure. */
#define RECENT_S 15.0
/* How long a condition must last to count as stable. */
#define SETTLED_S 5.0

/* ---- Attributing growth (growing_totals.c, allocating_lines.c, growth_by_owner.c, causes.c) ----
 */

/* A part that is at least 1/N of a rate or a size is taken to explain it. */
#define MAJORITY_PARTS 2
/* A part that is less than 1/N of a rate or a size does not explain it. */
#define MINORITY_PARTS 4
/* An owner or line with under 1/N of the growth gets no finding. */
#define MINOR_PARTS 10
/* To replace the line that a finding names, another line must be this many times as large. */
#define NAMED_LINE_TIMES 2
/* A brief tracing period sees only a few steps of a job, so its rate may be off by this factor. */
#define WINDOW_RATE_TIMES 4
/*
 * Brief periods of tracing page faults see at least this fraction of a leak's pages. Lines with
 * less are unrelated to it.
 */
#define LEAST_SEEN_FRACTION 0.005
/* The most findings to report for memory that no longer grows. */
#define MAX_SETTLED_FINDINGS 32

/* ---- Evidence (census_history.c, cause_evidence.c, leak_or_growth.c, unconfirmed_growth.c) ----
 */

/*
 * How long a verdict waits for its cause. It waits for the longer time while a census is to measure
 * a holder, or while an allocator may be warming up.
 */
#define EVIDENCE_PATIENCE_S 7.0
#define LONGEST_PATIENCE_S 30.0
/* A holder that has stopped growing still explains a verdict for this long. */
#define HOLDER_MEMORY_S 20.0
/* This many of the latest censuses are compared, if they span at least this long. */
#define LOGGED_CENSUSES 4
#define LEAST_CENSUS_SPAN_S 2.0
/* A rate that censuses measured may be off by this factor. */
#define CENSUS_RATE_TIMES 2
/* The length of a holder that cannot be measured must correlate this well with the growth. */
#define LEAST_CORRELATION 0.9
/* Fewer new threads or processes than this may be a few unrelated ones. */
#define LEAST_NEWCOMERS 3
/* This many new processes are enough to delay a verdict and gather evidence. */
#define EARLY_NEWCOMERS 2
/*
 * This many new file descriptors are more than a job normally opens, so kernel memory is then
 * traced.
 */
#define LEAST_NEW_DESCRIPTORS 64
/* Kernel memory is said to come from one line if that line has this fraction of its growth. */
#define ONE_LINE_FRACTION 0.7

/* ---- Evidence that growth is bounded (start_up_phases.c, bounded_growth.c) ---- */

/* A process may import, load and compile for this long. */
#define LONGEST_START_UP_S 600.0
/*
 * If the user's own container collects what is loaded, start-up explains that only for this long.
 * The job may be loading one model per request.
 */
#define LONGEST_COLLECTING_S 60.0
/* A holder that some code can empty may grow for this long before it is called a leak. */
#define LONGEST_EPOCH_S 120.0

/* ---- Standby (standby.c) ---- */

/*
 * A process gets probes when it exceeds its high-water mark by this much, and by 1/N of the mark.
 */
#define WAKING_BYTES (1.5 * MIB)
#define WAKING_PARTS 250
/*
 * A process keeps its probes until it has gained less than STAYING_AWAKE_BYTES for LEVEL_AGAIN_S,
 * which is longer than a verdict takes.
 */
#define STAYING_AWAKE_BYTES (0.5 * MIB)
#define LEVEL_AGAIN_S 20.0
/*
 * A leak with a line but no cause keeps its probes for this long. When probes return to recheck a
 * leak, they also get this long to find it again.
 */
#define SEARCH_PATIENCE_S 60.0
/* An explained leak is rechecked after this long, or once it is this many times as fast. */
#define LOOK_AGAIN_S 300.0
#define NEW_PACE_TIMES 2.0
/* A process that will reach a limit this soon keeps its probes. */
#define NEAR_LIMIT_S 120.0

/* ---- Jobs that end (exited_processes.c, check_verdict.c) ---- */

/* An interpreter frees its objects for up to this long before its process exits. */
#define TEARDOWN_S 6.0
/* Findings of processes that have gone stay for this long, and there are at most this many. */
#define ENDED_S 600.0
#define MAX_ENDED_PROCESSES 8
/*
 * Even with no finding, `check` fails a job whose minimum usage rose in steps by this much, and by
 * 1/N of its first value.
 */
#define LEAST_GATE_RISE_BYTES (32 * MIB)
#define GATE_RISE_PARTS 10

/* ---- GPUs (gpu_baseline.c, allocating_lines.c) ---- */

/*
 * The memory kept between steps counts as flat only after this many steps, and this long, without a
 * rise.
 */
#define LEVEL_STEPS 8
#define LEVEL_S 3.0
/*
 * The fewest steps of a job in which steady growth can be seen, and the number of steps that is
 * sure to show it.
 */
#define LEAST_RISE_STEPS 4
#define SURE_RISE_STEPS 24
/*
 * One snapshot can miss the minimum of a step, so the memory kept between steps is taken as the
 * lowest over this long.
 */
#define LATEST_S 1.0
/*
 * A line needs this many blocks that outlive brief tracing periods, since one may be chance. One is
 * enough if no other line has any.
 */
#define LEAST_SURVIVORS 2

/* ---- Memory that is held but does not leak (plateaus.c, past_peaks.c, copied_pages.c) ---- */

/* The smallest sizes that get a finding. NOTABLE_PARTS also requires 1/N of the process's size. */
#define LEAST_PLATEAU_BYTES (8 * MIB)
#define LEAST_HOLES_BYTES (32 * MIB)
#define LEAST_PEAK_BYTES (16 * MIB)
#define LEAST_COPIED_BYTES (16 * MIB)
#define LEAST_CACHED_BYTES (64 * MIB)
#define NOTABLE_PARTS 50
/* Memory counts as flat while its minimum stays within 1/N of its current value. */
#define LEVEL_PARTS 20
/* A peak under 1/N of the memory that is always held does not matter for a memory limit. */
#define PEAK_PARTS 10
/* A GPU cache gets a finding only if it was too large at the peaks of this many steps. */
#define CACHE_STEPS 3

/* ---- Peaks (peaks.c, peak_remedies.c, limits.c) ---- */

/* A job is near its limit if a step that needed 1/N more memory would not fit. */
#define NEAR_LIMIT_PARTS 4
/* A cgroup's peak usage counts towards a near_limit finding for this long. */
#define LIMIT_MEMORY_S 60.0
/* A larger batch is assumed to lose at least 1/N of its size to gaps between blocks. */
#define BATCH_GAP_PARTS 8
/* A remedy is listed if it saves 1/N of the peak. */
#define LEAST_SAVING_PARTS 32
/*
 * This many CUDA streams can explain a large cache. Two or three are usual, for copies and for
 * collectives.
 */
#define MANY_STREAMS 4

/* ---- Ranks (rank_imbalance.c) ---- */

/* A rank is imbalanced if it exceeds the median rank by this much, and by 1/N of the median. */
#define LEAST_IMBALANCE_BYTES (256 * MIB)
#define IMBALANCE_PARTS 4
/*
 * One owner explains the difference between two ranks if it has this fraction of it. The value is
 * above two thirds, which is the share of Adam's state between the stages of a pipeline.
 */
#define EXPLAINED_FRACTION 0.75

/* ---- Forecasts (forecast.c) ---- */

/* A forecast looks ahead at most this many times as long as growth was seen, and at most a week. */
#define MAX_EXTRAPOLATION_TIMES 300
#define HORIZON_S (7 * 24 * 3600.0)
/* Swings in usage are measured over the last 1/N of the growth, as older ones may be start-up. */
#define SWING_PARTS 3
