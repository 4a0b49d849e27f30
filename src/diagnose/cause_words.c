/* The table of fixed text, with one row for each kind of cause. */
#include "diagnose/cause_words.h"

const struct cause_words cause_words[CAUSE_KIND_COUNT] = {
	[CAUSE_VIEW] =
		{
			.holder_verb = "gets a view",
			.advice = "A view keeps its whole base buffer alive. Keep a .copy() of an "
				  "array, or a .clone() of a tensor.",
		},
	[CAUSE_AUTOGRAD_GRAPH] =
		{
			.holder_verb = "gets a tensor that still has its graph",
			.advice = "Keep its .item() or its .detach() instead, or compute it under "
				  "torch.no_grad().",
		},
	[CAUSE_EXCEPTION] =
		{
			.holder_verb = "gets an exception",
			.advice = "Its traceback keeps every local variable of every frame. Store "
				  "the text from traceback.format_exc() instead.",
		},
	[CAUSE_UNCOLLECTED_CYCLES] =
		{
			.census_change = "memory held only by unreachable reference cycles grew",
			.census_owner = "held only by unreachable reference cycles",
			.advice = "The objects made here are in reference cycles, and full "
				  "collections are too rare to free them. Break the cycle with a "
				  "weakref, or clear the back reference when done, or call "
				  "gc.collect() now and then.",
		},
	[CAUSE_UNREFERENCED] =
		{
			.census_change = "memory with no reachable pointer to it grew",
			.census_owner = "with no reachable pointer to them",
			.advice = "Free these blocks on every path, errors included: the pointers "
				  "to them "
				  "are lost.",
			.python_advice = "Nothing in Python keeps this, so dropping variables will "
					 "not help. Free what this call returns with its library's "
					 "own function. Otherwise, an extension leaks a reference, "
					 "or a cycle is hidden from the garbage collector, as in a "
					 "NumPy array of objects.",
			.tensor_advice = "No variable keeps these tensors. Either they keep each "
					 "other through an autograd graph, which the garbage "
					 "collector cannot see, or an extension leaks a reference. "
					 "Look for backward(create_graph=True), a hook that refers "
					 "to its own tensor, or a custom Function that stores its "
					 "output on ctx without save_for_backward().",
		},
	[CAUSE_NATIVE_OWNER] =
		{
			.census_change = "memory held only by native data structures grew",
			.census_owner = "held only by native data structures",
			.advice = "Free these blocks when they are no longer needed, or bound the "
				  "structure that collects them.",
			.python_advice =
				"A native library keeps what this call allocates. Close or destroy "
				"each handle, session or stream, or bound the library's cache. "
				"Callbacks are kept in this way too, such as those of atexit.",
		},
	[CAUSE_COMPILE_CACHE] =
		{
			.reason = "Most of it is allocated while code is traced or compiled.",
		},
	[CAUSE_PROCESSES] =
		{
			.noun = "child processes",
			.advice = "Processes are started and never end. Close or terminate each "
				  "one and "
				  "join it, or use one pool of fixed size.",
		},
	[CAUSE_TMPFS_FILES] =
		{
			.noun = "files in tmpfs",
			.reason = "The cgroup's shared memory grows, but no process maps it, so it "
				  "is not in any process's RSS.",
			.advice = "Files in tmpfs use RAM, even after the job ends. Delete each "
				  "one after use, or write to a folder on disk.",
		},
	[CAUSE_KERNEL] =
		{
			.noun = "kernel memory",
			.reason = "The kernel holds it, so it is not in any process's RSS.",
			.advice = "Close the sockets, pipes and other descriptors that are no "
				  "longer needed, and read what is queued in the others; `ss -m` "
				  "shows their queues.",
		},
	[CAUSE_ALLOCATOR] =
		{
			.census_change = "memory in use stayed level, while freed memory grew",
		},
	[CAUSE_START_UP] =
		{
			.advice = "Nothing to do yet. If it keeps growing after start-up, it will "
				  "be reported as a leak.",
		},
	[CAUSE_RECLAIMABLE] =
		{
			.noun = "kernel caches",
			.reason = "These are dentries and inodes, which the kernel drops when "
				  "memory runs low. On cgroup v1 their size is estimated from the "
				  "whole machine's caches.",
			.advice =
				"Nothing to fix: this raises the cgroup's usage, but cannot get a "
				"process killed.",
		},
};
