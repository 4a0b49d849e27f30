/* Describes each supported framework: the names of its libraries, functions and settings. */
#pragma once

#include "bpf/abi.h"
#include "model/stack.h"

#define GPU_DRIVER_LIBRARY "libcuda.so"

/* The framework whose allocator owns a piece of memory. */
enum framework {
	FRAMEWORK_NONE,
	FRAMEWORK_PYTORCH,
	FRAMEWORK_BFC, /* the allocator that TensorFlow and JAX share */
	FRAMEWORK_ARROW,
	FRAMEWORK_ONNX,
	FRAMEWORK_CUPY,
	FRAMEWORK_COUNT,
};

/* An allocator function to probe, and how to read its arguments. */
struct hook_row {
	const char *symbol;
	enum hook_shape shape;
	u8 argument; /* index of the size argument, or of the pointer that is freed */
	u8 flags;    /* HOOK_RETURN_SITES if it can throw */
};

/* How to find a function when its library has no symbols. See struct virtual_method. */
struct method_row {
	const char *symbol, *class_name, *interface_name;
	u8 number;
};

/* Each list ends with NULL, or with a row of zeros. Libraries are prefixes of file names. */
struct framework_row {
	const char *name;      /* shown to users */
	const char *allocator; /* its name in struct gpu_account; NULL if it has none */

	/*
	 * The library with the global variable that points to the framework's GPU allocator; or
	 * NULL.
	 */
	const char *gpu_library;
	const char *hook_libraries[5];
	/*
	 * The functions to probe, by type of event. Out-of-memory hooks cost nothing until an
	 * allocation fails, so they are listed under SOURCE_DRIVER.
	 */
	const struct hook_row *hooks[UPROBE_SOURCE_COUNT]; /* NULL where it has none */
	const struct method_row *methods;                  /* or NULL */

	/*
	 * The framework's GPU allocator calls the driver from one of these libraries, within a
	 * function that matches the glob `cache_function`.
	 */
	const char *cache_libraries[6];
	const char *cache_function; /* NULL matches any function */
	/*
	 * Substrings of function and module names. `cache_marks` identify the framework's GPU
	 * allocator, and `code_marks` any code of the framework.
	 */
	const char *cache_marks[3], *code_marks[4];
	/*
	 * The library retries with less memory when it catches an exception of `failure_type`. Both
	 * may be NULL.
	 */
	const char *retrying_library, *failure_type;
	const char *option_variables[3]; /* environment variables that configure its GPU cache */
};

/* The row of FRAMEWORK_NONE is all zeros. */
extern const struct framework_row frameworks[FRAMEWORK_COUNT];

/* Finds a framework by the `allocator` name of a GPU account, which may be NULL. */
enum framework framework_named(const char *allocator);
/* Whether a stack, which may be NULL, is some framework's cache asking the driver for memory. */
bool stack_fills_gpu_cache(const struct stack *stack);
bool stack_is_in_framework(const struct stack *stack, enum framework framework);
