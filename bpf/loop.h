/*
 * Loops whose body the verifier checks only once. Linux 5.15 and 5.16 have no bpf_loop(), so the
 * object is built a second time, with each loop as a walk over an array that has an element for
 * each turn. This also compiles as host code, for tests.
 *
 *     LOOP_LIMIT(few_turns, 16);
 *     static long step(TURN_PARAMETERS, struct context *context);   returns 1 to stop
 *     run_loop(few_turns, count, step, &context);
 *
 * The step may be called beyond `count`, up to the limit, and must be harmless then.
 */
#pragma once

#include "bpf/types.h"

#if defined(__bpf__) && defined(WITHOUT_BPF_LOOP)

#define LOOP_LIMIT(name, count)                                                                    \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY);                                                  \
		__uint(max_entries, count);                                                        \
		__type(key, __u32);                                                                \
		__type(value, __u32);                                                              \
	} name SEC(".maps")
#define TURN_PARAMETERS void *turns, const __u32 *turn, void *element
#define TURN (*turn)
#define run_loop(limit, count, step, context) bpf_for_each_map_elem(&limit, step, context, 0)

#else

#define LOOP_LIMIT(name, count) _Static_assert((count) > 0, #name)
#define TURN_PARAMETERS __u32 turn __attribute__((unused))
#define TURN turn
#ifdef __bpf__
#define run_loop(limit, count, step, context) bpf_loop(count, step, context, 0)
#else
#define run_loop(limit, count, step, context)                                                      \
	for (__u32 turn_ = 0; turn_ < (count) && !step(turn_, context); turn_++)
#endif

#endif
