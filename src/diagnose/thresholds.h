/*
 * Every number that a verdict depends on, with its reason, but for those in model/rise_test.c. A
 * name that ends in _PARTS is a divisor: "one part in so many". One that ends in _TIMES is a
 * factor.
 */
#pragma once

#include "base/base.h"

/* ---- When a climb is a verdict (verdict.c) ---- */

/* Shorter than this, one slow step of a training job looks like a leak. */
#define SHORTEST_WINDOW_S 10.0
/* By now the shortest window has passed and been confirmed, so a clear leak has been found. */
#define FIRST_VERDICT_S 12.0
/* A window must go on passing for this long, which is at least one more sample. */
#define CONFIRMATION_S 0.9
/* Under large swings troughs line up by chance, so there it must pass for this part of itself. */
#define NOISY_CONFIRMATION_PARTS 10
/* While no window passes, a history is looked at this often, which saves CPU. */
#define IDLE_CHECK_S 1.0
/* A climb that starts within this many of its own lengths of the last one continues that one. */
#define RESUME_TIMES 8
/* After a climb has been undone, the next must pass its top by this part of its height... */
#define CYCLE_EXCESS_PARTS 4
/* ...or last this many times as long. Otherwise it is a buffer that fills and empties. */
#define CYCLE_PERIOD_TIMES 2
/* A queue that has been full before may take this long to fill again. */
#define REFILL_S 40.0
/* How far back we look for its having been full. */
#define REFILL_MEMORY_S (4 * REFILL_S)
/* That earlier height, against the climb: a lower one is outgrown, and a higher one unrelated. */
#define LEAST_REFILL_TIMES 0.75
#define MOST_REFILL_TIMES 8
/* A shorter window gives the rate if it is this much faster, and has this part of the gain. */
#define OVERTAKE_TIMES 1.5
#define OVERTAKE_GAIN_PARTS 2
/*
 * New blocks may only replace old ones, so a whole must rise with its part. Of the rise that is
 * expected it must show these fractions: in all, in each third, and in all once it is a leak.
 */
#define WHOLE_FRACTION 0.4
#define WHOLE_THIRD_FRACTION 0.1
#define CONFIRMED_WHOLE_FRACTION 0.2

/* ---- What gets a history, and how little is judged (groups.c, totals.c) ---- */

/* At most this many lines and stacks have a history, which bounds our memory. The largest do. */
#define MAX_TRENDS 2048
/* A line that holds less is never given one. The bar doubles while too many pass it... */
#define LOWEST_BAR_BYTES (32 * KIB)
/* ...and halves again after this long, so that it does not swing. */
#define BAR_REST_S 30.0
/* A stack's bar is higher than a line's, since there are many more of them. */
#define STACK_BAR_TIMES 8
/* An empty group keeps its history this long, so that a cycle is recognised when it returns. */
#define ABSENCE_S 600.0
/* The least rise that estimates, and processes of ordinary size, are judged on. */
#define LEAST_RISE_BYTES (1.0 * MIB)
/* An estimate is evidence only if it is this many standard errors. */
#define LEAST_RISE_ERRORS 2.0
/* Exact counts in a small process are judged on this part of its size, down to this. */
#define SMALL_RISE_PARTS 128.0
#define SMALLEST_RISE_BYTES (LEAST_RISE_BYTES / 8)
/* A total has no stack to vouch for it, and a cgroup has the kernel's own memory too. */
#define LEAST_TOTAL_RISE_BYTES (4 * LEAST_RISE_BYTES)
#define LEAST_CGROUP_RISE_BYTES (8 * LEAST_RISE_BYTES)
/* Growth rates look this far back, unless a leak gives a better figure. */
#define RECENT_S 15.0
/* A rate from no more points than this is mostly noise. */
#define FEW_POINTS 4
/* How long something must have lasted to be called a state. */
#define SETTLED_S 5.0

/* ---- Who is blamed for growth (rises.c, lines.c, owners.c, causes.c) ---- */

/* Something that has this part of a rate or a size is taken to be what that is about. */
#define MAJORITY_PARTS 2
/* Something that has less than this part of it does not explain it. */
#define MINORITY_PARTS 4
/* A row with less than this part of a rise is no finding; nor a second line with no owner. */
#define MINOR_PARTS 10
#define LINE_PARTS 6
/* To take the place of a finding's line, another must be this many times as large. */
#define NAMED_LINE_TIMES 2
/* Blocks disprove a leak only if they were counted from no later than this into the climb. */
#define LATE_START_S 2
/* Resident memory that grows at this fraction of a leak's rate is taken to grow at all of it. */
#define RESIDENT_FRACTION 0.8
/* A window sees a few steps of a job at most, so its rate may be off by this much. */
#define WINDOW_RATE_TIMES 3
/* Windows on faults see more of a leak's pages than this. A line with fewer is another matter. */
#define LEAST_SEEN_FRACTION 0.005
/* Address space that is not resident harms nobody yet, so it ranks this much lower. */
#define UNTOUCHED_PARTS 16
/* A layer nearer to the program speaks for a line if it sees this fraction of the amount. */
#define AUTHORITY_FRACTION 0.6
/* Blocks can lie in pages or mappings of up to this many times their size. */
#define BACKING_TIMES 2
/* A cause is a part of a larger one under these fractions: anywhere, and in the same function. */
#define MINOR_FRACTION 0.05
#define MINOR_NEIGHBOUR_FRACTION 0.2
/* Nobody reads more findings than these: of one process, and of those that no longer grow. */
#define MAX_CAUSES_PER_PROCESS 4
#define MAX_SETTLED_FINDINGS 32
/* Candidates are compared in pairs, so beyond this many the smallest are not looked at. */
#define MAX_CANDIDATES 64

/* Between holders that gain at about the same rate, the one that is filled nearby is likelier. */
#define NEAR_LINE_WEIGHT 0.5

/* ---- Evidence (clues.c, evidence.c, explain.c, suspicions.c) ---- */

/* A rise is followed up for this long after it was last seen, as the sign of one comes and goes. */
#define EARLY_GROWTH_S 5.0
/* A verdict waits this long for its cause; and this long for a census to weigh a holder. */
#define EVIDENCE_PATIENCE_S 7.0
#define WEIGHING_PATIENCE_S 30.0
/* A rise of under this part of the temporaries may be their allocator settling, for this long. */
#define SETTLING_PARTS 2
#define SETTLING_PATIENCE_S 30.0
/* A holder that has stopped still explains a verdict for this long, or this part of its climb. */
#define HOLDER_MEMORY_S 20.0
#define HOLDER_MEMORY_PARTS 2
/* The last few censuses are compared, if they are at least this far apart. */
#define LOGGED_CENSUSES 4
#define LEAST_CENSUS_SPAN_S 2.0
/* What gains within this factor of some growth explains it; if only two censuses say so, this. */
#define PART_RATE_TIMES 3.0
#define TENTATIVE_RATE_TIMES 1.6
/* A holder that cannot be weighed must follow the growth this closely. */
#define LEAST_CORRELATION 0.9
/* Fewer new threads or processes than this may be a few unrelated ones. */
#define LEAST_NEWCOMERS 3
/* This many are a reason to wait and look. */
#define EARLY_NEWCOMERS 2

/* ---- Excuses (phases.c, excuses.c) ---- */

/* A process may import and load for this long, and compile for this long. */
#define LONGEST_LOADING_S 600.0
#define LONGEST_COMPILING_S 300.0
/* If the user's own container collects what is loaded, it may as well be one model per request. */
#define LONGEST_COLLECTING_S 60.0
/* Less than this in one sample is a late import of one small module. */
#define LEAST_START_UP_BYTES (256 * KIB)
/* Start-up excuses a climb of which it has at least this part. */
#define START_UP_PARTS 6
/* What code may empty gets the benefit of the doubt for this long without a fall. */
#define LONGEST_EPOCH_S 120.0

/* ---- Standby (standby.c) ---- */

/* A process is woken when it passes its high-water mark by this much, and by this part of that. */
#define WAKING_BYTES (1.5 * MIB)
#define WAKING_PARTS 250
/* It stays awake until it has not gained this much for this long, which is more than a verdict
 * takes. */
#define STAYING_AWAKE_BYTES (0.5 * MIB)
#define LEVEL_AGAIN_S 20.0
/* A leak with a line and no cause gets probes for this long, and so does a second look. */
#define SEARCH_PATIENCE_S 60.0
/* A leak that is explained is looked at again after this long, or once it is this much faster. */
#define LOOK_AGAIN_S 300.0
#define NEW_PACE_TIMES 2.0
/* A process that will meet a limit this soon stays awake. */
#define NEAR_LIMIT_S 120.0

/* ---- Jobs that end (endings.c, gate.c) ---- */

/* An interpreter frees its objects for up to this long before its process exits. */
#define TEARDOWN_S 6.0
/* Findings of processes that have gone stay for this long, and there are at most this many. */
#define ENDED_S 600.0
#define MAX_ENDED_PROCESSES 8
/* With no finding, a gate fails a job whose floor rose in steps by this much, and this part. */
#define LEAST_GATE_RISE_BYTES (32 * MIB)
#define GATE_RISE_PARTS 10
/* It must have gained this part of that at the very end. */
#define LATE_GAIN_PARTS 12

/* ---- GPUs (device_floor.c, lines.c) ---- */

/* A floor can be called level only after this many steps, and this long, without a rise. */
#define LEVEL_STEPS 8
#define LEVEL_S 3.0
/* A rise is seen to be steady over no less than this many steps, and surely over this many. */
#define LEAST_RISE_STEPS 4
#define SURE_RISE_STEPS 24
/* A sample can miss its trough, so the present floor is the lowest over this long. */
#define LATEST_S 1.0
/* One block that survives a window may be chance, unless nothing else did. */
#define LEAST_SURVIVORS 2

/* ---- Memory that is held but does not leak (holding.c, totals.c) ---- */

/* Less than these is not worth a finding; nor is less than this part of the process. */
#define LEAST_PLATEAU_BYTES (8 * MIB)
#define LEAST_HOLES_BYTES (32 * MIB)
#define LEAST_PEAK_BYTES (16 * MIB)
#define LEAST_COPIED_BYTES (16 * MIB)
#define LEAST_CACHED_BYTES (64 * MIB)
#define NOTABLE_PARTS 50
/* A floor is level while it stays within this part of where it is. */
#define LEVEL_PARTS 20
/* A peak under this part of what is always held does not decide a memory limit. */
#define PEAK_PARTS 10
/* Copies are growing if they gain this part of themselves in RECENT_S. */
#define COPY_GROWTH_PARTS 100
/* Workers come and go, so their rate counts only up to this many times that of their sum. */
#define COPY_RATE_TIMES 2
/* A worker with under this part of the recent copies is new, and does not change the line. */
#define NEW_WORKER_PARTS 8
/* A cache must have been too large at the peak of this many steps. */
#define CACHE_STEPS 3

/* ---- Peaks (peaks.c, remedies.c, limits.c) ---- */

/* A job is near its limit if a step that needed this part more would not fit. */
#define NEAR_LIMIT_PARTS 4
/* A peak under a cgroup's limit counts for this long. */
#define LIMIT_MEMORY_S 60.0
/* A larger batch is taken to lose at least this part of its own size to gaps between blocks. */
#define BATCH_GAP_PARTS 8
/* A remedy is listed if it saves this part of the peak. */
#define LEAST_SAVING_PARTS 32
/* Two or three streams are usual, for copies and for collectives. */
#define MANY_STREAMS 4

/* ---- Ranks (imbalance.c) ---- */

/* A rank holds much more than its peers from this size, and this part of what they hold. */
#define LEAST_IMBALANCE_BYTES (256 * MIB)
#define IMBALANCE_PARTS 4
/*
 * One owner explains a difference if it is this fraction of it. Between the stages of a pipeline,
 * Adam's state is two thirds.
 */
#define EXPLAINED_FRACTION 0.75

/* ---- Forecasts (forecast.c) ---- */

/* A finding looks no further ahead than this many times the growth that was seen, nor a week. */
#define MAX_EXTRAPOLATION_TIMES 300
#define HORIZON_S (7 * 24 * 3600.0)
/* Swings are taken from this last part of the growth, since older ones may be start-up. */
#define SWING_PARTS 3
