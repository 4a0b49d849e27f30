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
 * A period of history must keep passing the test for growth for this long, which is at least one
 * more snapshot.
 */
#define CONFIRMATION_S 0.9
/*
 * When usage swings widely, its minima can rise by chance, so a period of history must then keep
 * passing the test for growth for 1/N of its length.
 */
#define NOISY_CONFIRMATION_PARTS 10
/* While no period passes the test for growth, a history is tested only this often, to save CPU. */
#define IDLE_CHECK_S 1.0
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
/* A queue that has been full before may take this long to fill again. */
#define REFILL_S 40.0
/* How far back to look for a time when the queue was full. */
#define REFILL_MEMORY_S (4 * REFILL_S)
/*
 * A queue counts as refilling if its earlier size is in this range, as a multiple of the present
 * gain. Below the range the growth has passed that size, and above it the two are unrelated.
 */
#define LEAST_REFILL_TIMES 0.75
#define MOST_REFILL_TIMES 8
/*
 * A shorter period of history gives the rate instead of a longer one if it grows this many times as
 * fast, and has 1/N of the longer one's gain.
 */
#define OVERTAKE_TIMES 1.5
#define OVERTAKE_GAIN_PARTS 2
/*
 * New blocks may only replace old ones, so a total must rise along with its growing part. The total
 * must show these fractions of the expected rise: over the whole period of growth, from each third
 * of it to the next, and over the whole period once the leak is confirmed.
 */
#define WHOLE_FRACTION 0.4
#define WHOLE_THIRD_FRACTION 0.1
#define CONFIRMED_WHOLE_FRACTION 0.2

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
/* Totals need a larger rise, since no stack confirms them. A cgroup also counts kernel memory. */
#define LEAST_TOTAL_RISE_BYTES (4 * LEAST_RISE_BYTES)
#define LEAST_CGROUP_RISE_BYTES (8 * LEAST_RISE_BYTES)
/* Growth rates look this far back, unless a leak gives a better figure. */
#define RECENT_S 15.0
/* A rate computed from this many points of history, or fewer, is mostly noise. */
#define FEW_POINTS 4
/* How long a condition must last to count as stable. */
#define SETTLED_S 5.0

/* ---- Attributing growth (growing_totals.c, allocating_lines.c, growth_by_owner.c, causes.c) ----
 */

/* A part that is at least 1/N of a rate or a size is taken to explain it. */
#define MAJORITY_PARTS 2
/* A part that is less than 1/N of a rate or a size does not explain it. */
#define MINORITY_PARTS 4
/*
 * An owner or line with under 1/MINOR_PARTS of the growth gets no finding. Nor does a second line
 * with under 1/LINE_PARTS of the growth that has no owner.
 */
#define MINOR_PARTS 10
#define LINE_PARTS 6
/* To replace the line that a finding names, another line must be this many times as large. */
#define NAMED_LINE_TIMES 2
/*
 * Flat heap usage disproves a leak only if blocks were counted from at most this long after the
 * growth began.
 */
#define LATE_START_S 2
/* If resident memory grows at this fraction of a leak's rate, the whole leak counts as resident. */
#define RESIDENT_FRACTION 0.8
/* A brief tracing period sees only a few steps of a job, so its rate may be off by this factor. */
#define WINDOW_RATE_TIMES 3
/*
 * Brief periods of tracing page faults see at least this fraction of a leak's pages. Lines with
 * less are unrelated to it.
 */
#define LEAST_SEEN_FRACTION 0.005
/* Address space that is not resident does no harm yet, so it ranks at 1/N of its size. */
#define UNTOUCHED_PARTS 16
/*
 * If two layers see the same line, the one nearer to the program is preferred when it sees at least
 * this fraction of the other's size or rate.
 */
#define AUTHORITY_FRACTION 0.6
/* Blocks can lie in pages or mappings of up to this many times their size. */
#define BACKING_TIMES 2
/*
 * A cause is merged into a larger one if it has under this fraction of that one's size or rate. The
 * second value applies when both are in the same function.
 */
#define MINOR_FRACTION 0.05
#define MINOR_NEIGHBOUR_FRACTION 0.2
/* The most findings to report for one process, and for all memory that no longer grows. */
#define MAX_CAUSES_PER_PROCESS 4
#define MAX_SETTLED_FINDINGS 32
/* Causes are compared in pairs, so only this many of the largest are considered. */
#define MAX_CANDIDATES 64

/* Among lines that grow at about a holder's rate, prefer one near the statement that fills it. */
#define NEAR_LINE_WEIGHT 0.5

/* ---- Evidence (census_history.c, cause_evidence.c, leak_or_growth.c, unconfirmed_growth.c) ----
 */

/*
 * Growth that is too recent for a verdict is followed for this long after it was last seen, since
 * it shows only intermittently.
 */
#define EARLY_GROWTH_S 5.0
/* How long a verdict waits for its cause, and how long for a census to measure a holder. */
#define EVIDENCE_PATIENCE_S 7.0
#define WEIGHING_PATIENCE_S 30.0
/*
 * A rise under 1/N of the size of short-lived allocations may be their allocator warming up, so its
 * verdict waits for this long.
 */
#define SETTLING_PARTS 2
#define SETTLING_PATIENCE_S 30.0
/*
 * A holder that has stopped growing still explains a verdict for this long, or for 1/N of the time
 * that it grew if that is longer.
 */
#define HOLDER_MEMORY_S 20.0
#define HOLDER_MEMORY_PARTS 2
/* This many of the latest censuses are compared, if they span at least this long. */
#define LOGGED_CENSUSES 4
#define LEAST_CENSUS_SPAN_S 2.0
/*
 * A category of a census explains growth if their rates agree within this factor. The second value
 * applies when there are only two censuses.
 */
#define PART_RATE_TIMES 3.0
#define TENTATIVE_RATE_TIMES 1.6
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

/* A process may import and load for this long, and compile for this long. */
#define LONGEST_LOADING_S 600.0
#define LONGEST_COMPILING_S 300.0
/*
 * If the user's own container collects what is loaded, start-up explains that only for this long.
 * The job may be loading one model per request.
 */
#define LONGEST_COLLECTING_S 60.0
/* A smaller gain between two snapshots is a late import of one small module, and not start-up. */
#define LEAST_START_UP_BYTES (256 * KIB)
/* Start-up explains growth if it lasted through the first 1/N of the period of growth. */
#define START_UP_PARTS 6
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
/* For `check` to fail a job with no finding, 1/N of its growth must have come at the very end. */
#define LATE_GAIN_PARTS 12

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

/* ---- Memory that is held but does not leak (plateaus_and_peaks.c, totals.c) ---- */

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
/* Copied pages count as growing if they gain 1/N of their size in RECENT_S. */
#define COPY_GROWTH_PARTS 100
/*
 * Workers are short-lived, so the sum of their copy-on-write rates counts only up to this many
 * times the growth of their total.
 */
#define COPY_RATE_TIMES 2
/*
 * A worker with under 1/N of the recently copied pages is new, and does not change the reported
 * line.
 */
#define NEW_WORKER_PARTS 8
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
